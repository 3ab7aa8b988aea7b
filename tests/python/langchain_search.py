"""Prints the best document for two questions. tests/e2e/embeddings.rs runs it on MiniLM."""

from langchain_core.vectorstores import InMemoryVectorStore
from langchain_ollama import OllamaEmbeddings

store = InMemoryVectorStore(OllamaEmbeddings(model="test"))
store.add_texts(
    [
        "The stock market fell sharply on Monday.",
        "Bees make honey. " + "They gather nectar from flowers and store it in the hive. " * 200,
        "Paris is the capital of France.",
        "A violin has four strings.",
    ]
)
for question in ["Which city is the French capital?", "Where does honey come from?"]:
    best = store.similarity_search(question, k=1)[0]
    print(best.page_content.partition(".")[0] + ".")
