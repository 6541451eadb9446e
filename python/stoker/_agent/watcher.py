def install() -> None:
    import importlib

    hook = importlib.import_module("stoker._common.import_hook").ImportHook
    importlib.import_module("stoker._agent.startup.watcher").install(hook)
