"""``tiepoint devices``."""

from tiepoint.cli.terminal import say


def devices() -> None:
    """List the devices, and say what to install for those that are missing or unusable."""
    from tiepoint.devices.registry import available_devices, choose_device, missing_devices, unusable_devices
    from tiepoint.devices.threads import thread_count

    for device in available_devices():
        threads = f", threads: {thread_count()}" if device.kind == "cpu" else ""
        exact = "bit-exact" if device.bit_exact else "not bit-exact: features may differ from the CPU's"
        say(f"{device!s:9} {device.name}{threads} ({exact})")
    for device, reason in unusable_devices().items():
        say(f"{device!s:9} {device.name} cannot be used: {reason}")
    for kind, reason in missing_devices().items():
        say(f"{kind:9} missing: {reason}")
    # Last, so that a TIEPOINT_DEVICE that cannot be used fails below the list that explains it.
    say(f"\nThe default is {choose_device('auto')}. Choose another with --device or TIEPOINT_DEVICE.")
