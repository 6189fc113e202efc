"""These tests race threads without the GIL, so only free-threaded Python collects them."""

import sysconfig

collect_ignore_glob = [] if sysconfig.get_config_var("Py_GIL_DISABLED") else ["*"]
