"""`tracewell.explain`."""

import simulation

pytest_plugins = ["test_package_support"]


def test_it_gives_what_the_command_prints_and_writes_a_report(package, tracewell, tmp_path):
    path, report = simulation.train("transfer").save(tmp_path / "t.json"), tmp_path / "r.html"
    [explanation] = package.run("say(tracewell.explain(*sys.argv[1:]))", path, report)
    assert explanation == tracewell(path).explain()
    assert explanation["findings"][0]["cause"] == "transfer"
    assert "Memcpy HtoD" in report.read_text()
