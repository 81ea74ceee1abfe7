"""For `make test-lowest`: the libraries that otherwise only a browser or a long example uses."""

import re
import subprocess
import sys
from urllib.request import ProxyHandler, build_opener

import pytest

pytestmark = pytest.mark.slow


def test_uvicorn_serves_the_page():
    command = [sys.executable, "-m", "elfer_env", "play", "--web", "--port", "0", "--no-browser"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            address = re.search(r"http://127\.0\.0\.1:\d+/", server.stdout.readline())[0]
            with build_opener(ProxyHandler({})).open(address, timeout=60) as page:
                assert b"<html" in page.read()
        finally:
            server.kill()


def test_openspiels_learners_find_what_they_import():
    from open_spiel.python.pytorch import deep_cfr, nfsp  # noqa: F401
