"""A plugin that leaves out every test that needs no container engine: `pytest -p tests.support.engine_only`."""


def pytest_collection_modifyitems(config, items):
    config.hook.pytest_deselected(items=[item for item in items if not _uses_engine(item)])
    items[:] = [item for item in items if _uses_engine(item)]


def _uses_engine(item):
    return "docker" in item.fixturenames
