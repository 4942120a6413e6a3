parent: Namespace shop
error: must be small or large, not "huge"
