import pytest


@pytest.fixture(autouse=True)
def elsewhere(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def extend(cli):
    """Extend a model to 100 tokens, which must succeed, and return what was printed."""

    def run(source="short", output="long", *flags):
        done = cli("extend", source, "--length", 100, "-o", output, *flags)
        assert done.code == 0, done.err
        return done.out

    return run


@pytest.fixture
def refusal(cli):
    """Extend a model to 100 tokens, which must be refused, and return the message."""

    def run(source="short", output="long", *flags):
        done = cli("extend", source, "--length", 100, "-o", output, *flags)
        assert (done.code, done.out) == (2, ""), done.err
        return done.err

    return run
