def describe(folder):
    return f"{__name__} in {folder.parent.name}/{folder.name}, {(folder / 'settings.txt').read_text().strip()}"
