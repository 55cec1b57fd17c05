"""The store. All SQL is here: other packages call the methods of `store.Gallery` and get the values in `records`."""
