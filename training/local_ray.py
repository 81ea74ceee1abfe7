"""The environment variables under which Ray stays on 127.0.0.1 and contacts nobody."""

import os
from pathlib import Path

import platformdirs


def loopback_environment(home):
    """`home` is an empty folder. Set these before Ray is imported or started."""
    # Even with its statistics off, Ray asks the cloud's metadata service where it runs unless this
    # file exists, and `ray start` reports that the statistics are off unless it has no URL.
    Path(home, "ray_bootstrap_config.yaml").write_text("{}")
    return {
        "HOME": str(home),
        "RAY_USAGE_STATS_ENABLED": "0",
        "RAY_USAGE_STATS_REPORT_URL": "off",
        "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # on any system: use the loopback address
        # The compiled engine stays where it was, under the old HOME.
        "NUMBA_CACHE_DIR": os.environ.get("NUMBA_CACHE_DIR")
        or platformdirs.user_cache_dir("elfer-env"),
    }
