// On a segmentation fault, prints which allocation was accessed and why that faulted. The signal then goes to
// the program's own handler as usual.
#pragma once

namespace cpu_driver {

// Installs the signal handler. Later calls do nothing.
void explain_access_faults();

}  // namespace cpu_driver
