"""The APIs that the server speaks. Each has a file here, whose router is listed in `ROUTERS`."""

from kmatch.server.dialects import cohere, jina, openai, search, tei, tf_serving

ROUTERS = (cohere.router, jina.router, tei.router, openai.router, search.router, tf_serving.router)
