"""Options that mean the same in every subcommand."""

import click

device_option = click.option(
    "-d",
    "--device",
    "selector",
    metavar="SELECTOR",
    help="backend[:type][:index], such as level_zero:gpu:1 or opencl:cpu.  "
    "[default: $L0PY_DEVICE, else the best device]",
)
json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON, for scripts.")
