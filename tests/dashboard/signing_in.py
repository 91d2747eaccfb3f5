"""Signing in and out in a browser."""

from playwright.sync_api import expect

PASSWORD = "correct horse"


def sign_in(page, password=PASSWORD):
    page.get_by_label("Password").fill(password)
    page.get_by_role("button", name="Sign in").click()
    expect_signed_in(page)
    page.wait_for_load_state()  # its scripts come after its buttons


def sign_out(page):
    page.get_by_role("button", name="Sign out").click()
    expect(page.get_by_label("Password")).to_be_visible()


def expect_signed_in(page):
    expect(page.get_by_role("button", name="Sign out")).to_be_visible()
