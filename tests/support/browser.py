"""A real Chromium: the system's if it is on the path, else Playwright's own."""

import shutil
from contextlib import contextmanager

import pytest
from playwright.sync_api import Error, sync_playwright

MARKUP = '</title></style></svg>"><img src=x onerror=alert(1)>'


@contextmanager
def chromium():
    with sync_playwright() as playwright:
        try:
            launched = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        except Error:
            pytest.skip("Chromium is not installed; `playwright install chromium` installs it.")
        yield launched
        launched.close()
