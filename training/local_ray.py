"""The environment variables under which Ray stays on 127.0.0.1 and contacts nobody."""

from pathlib import Path

from elfer_env.core.jit import cache_folder


def loopback_environment(home):
    """`home` is an empty folder. Set these before Ray is imported or started."""
    # Even with its statistics off, Ray asks the cloud's metadata service where it runs unless this
    # file exists, and `ray start` reports that the statistics are off unless it has no URL.
    Path(home, "ray_bootstrap_config.yaml").write_text("{}")
    cache = cache_folder()
    return {
        "HOME": str(home),
        "RAY_USAGE_STATS_ENABLED": "0",
        "RAY_USAGE_STATS_REPORT_URL": "off",
        "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # on any system: use the loopback address
        **({"NUMBA_CACHE_DIR": str(cache.parent)} if cache else {}),  # it was under the old HOME
    }
