"""Headless Chromium, through Selenium."""

import os

from selenium import webdriver
from selenium.webdriver.chrome.service import Service

from .tools import tool

_FLAGS = """
    --headless --disable-gpu --disable-quic --no-first-run --disable-background-networking
    --disable-component-update --disable-sync --window-size=1400,1000
""".split()


def open_browser():
    """A driver, which is also a context manager."""
    options = webdriver.ChromeOptions()
    options.binary_location = tool("chromium")
    for flag in _FLAGS + (["--no-sandbox"] if os.geteuid() == 0 else []):
        options.add_argument(flag)
    options.set_capability("goog:loggingPrefs", {"browser": "ALL"})
    return webdriver.Chrome(service=Service(tool("chromedriver")), options=options)
