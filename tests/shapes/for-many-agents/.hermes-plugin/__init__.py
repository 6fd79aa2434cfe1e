from pathlib import Path


def register(ctx):
    for skill in (Path(__file__).parent.parent / "skills").iterdir():
        ctx.register_skill(skill.name, skill / "SKILL.md")
