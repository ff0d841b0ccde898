from support.store_fixtures import kind, new_target, target

__all__ = ["kind", "new_target", "target"]
