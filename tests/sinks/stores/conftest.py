from support.store_fixtures import kind, new_target, novo, target, vera

__all__ = ["kind", "new_target", "novo", "target", "vera"]
