"""The speed tables hold what was measured, and replace only their own part of the page."""

from benchmarks import speed


def test_rows_share_a_measurement_and_show_medians_and_ratios():
    calls = []

    def measurement(name, *results):
        remaining = iter(results)
        return lambda: calls.append(name) or next(remaining)

    peer = measurement("peer", 100, 90, 500)
    rows = [
        speed.Row("First", measurement("first", 300, 200, 250), "Peer", peer),
        speed.Row("Second", measurement("second", 1200, 1200, 1200), "Peer", peer),
    ]
    table = speed.speed_table(rows, rounds=3)
    assert "| First | 250 | Peer | 100 | 2.5× |" in table
    assert "| Second | 1,200 | Peer | 100 | 12.0× |" in table
    assert calls == ["first", "peer", "second"] * 3


def test_new_figures_replace_the_old_ones_and_nothing_else():
    page = speed.PAGE.read_text("utf-8")
    rewritten = speed.with_figures(speed.with_figures(page, "OLD FIGURES"), "NEW FIGURES")
    before, after = page.split(speed.START)[0], page.split(speed.END)[1]
    assert rewritten == f"{before}{speed.START}\n\nNEW FIGURES\n\n{speed.END}{after}"
