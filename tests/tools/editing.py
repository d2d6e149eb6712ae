"""The editor's page, as its tests use it."""

from playwright.sync_api import Page, expect


class Editor:
    def __init__(self, page: Page) -> None:
        self.page = page
        self.pane = page.get_by_role("textbox", name="The text")
        self.problems, self.dialog = page.locator("#problems"), page.get_by_role("dialog")

    def open(self, address: str) -> "Editor":
        self.page.goto(address)
        return self.checked()

    def checked(self) -> "Editor":
        """Waits until the master's answer is about the text as it is now."""
        expect(self.problems).to_have_attribute("aria-busy", "false")
        return self

    def text(self) -> str:
        """Of a short file: the pane draws only the lines that are in view."""
        return "\n".join(self.pane.locator(".cm-line").all_text_contents())

    def write(self, text: str) -> None:
        self.pane.press("Control+a")
        self.page.keyboard.insert_text(text)
        self.checked()

    def replace(self, old: str, new: str) -> None:
        assert old in self.text()
        self.write(self.text().replace(old, new))

    def complete(self, typed: str, offered: str) -> None:
        self.page.keyboard.type(typed)
        # The list takes no click while it is still for an earlier keystroke.
        fresh = self.page.locator(".cm-tooltip-autocomplete:not(.cm-tooltip-autocomplete-disabled)")
        option = fresh.get_by_role("option", name=offered, exact=True)
        option.get_by_text(typed, exact=True).click()

    def press(self, button: str) -> None:
        self.page.get_by_role("button", name=button, exact=True).click()

    def field(self, name: str):
        return self.page.locator("#form").get_by_label(name, exact=True).first

    def review(self):
        self.press("Review and save")
        expect(self.dialog).to_be_visible()
        return self.dialog

    def save(self) -> None:
        """From the review."""
        self.press("Save")
        self.page.wait_for_url(lambda url: "/editor" not in url)
