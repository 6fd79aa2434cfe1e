from agent.web_search_provider import WebSearchProvider


class Provider(WebSearchProvider):
    name = "dead"

    def is_available(self):
        raise RuntimeError("its client is missing")


def register(ctx):
    ctx.register_web_search_provider(Provider())
