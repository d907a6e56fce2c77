from docs import troubleshooting


def test_the_page_is_current():
    assert troubleshooting.PAGE.read_text("utf-8") == troubleshooting.render(), "run `make docs`"
