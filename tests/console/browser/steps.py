"""What a user does in many tests."""

DESKTOP = {"width": 1280, "height": 720}
PHONE = {"width": 390, "height": 800}


def press(page, name):
    page.get_by_role("button", name=name, exact=True).click()


def follow(page, name):
    page.get_by_role("link", name=name, exact=True).click()


def enter(field, text):
    field.fill(text)
    field.press("Enter")


def overflows(page):
    return page.evaluate("document.documentElement.scrollWidth > innerWidth")
