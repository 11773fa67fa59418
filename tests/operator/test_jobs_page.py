from tools.batchjob_page import PAGE, page


def test_the_batchjob_page_matches_the_types():
    assert PAGE.read_text() == page(), "run python -m tools.batchjob_page"
