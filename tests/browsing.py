"""Real Chromium, as fixtures for the dashboard's tests to import."""

import os
import shutil
from contextlib import ExitStack
from urllib.parse import urlsplit

import pytest
from playwright.sync_api import sync_playwright

SCREENS = {"desktop": {"width": 1280, "height": 800}, "phone": {"width": 360, "height": 700}}


@pytest.fixture(scope="module")
def browser():
    if not (chromium := shutil.which("chromium")):
        (pytest.fail if "CI" in os.environ else pytest.skip)("there is no chromium on PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=["--disable-quic"])


@pytest.fixture
def open_page(browser):
    """Every journey also shows that no other host is asked for anything, no script fails, and no policy is broken."""
    hosts, messages, errors = set(), [], []
    with ExitStack() as stack:

        def opened(url, **options):
            context = stack.enter_context(browser.new_context(base_url=url, **options))
            context.on("request", lambda request: hosts.add(urlsplit(request.url).hostname))
            context.on("console", lambda message: messages.append(message.text))
            context.on("weberror", lambda failure: errors.append(failure.error))
            return context.new_page()

        yield opened
    assert (hosts, errors) == ({"127.0.0.1"}, [])
    assert not [message for message in messages if "Content Security Policy" in message]


@pytest.fixture(params=SCREENS.values(), ids=SCREENS)
def screen(request):
    return request.param
