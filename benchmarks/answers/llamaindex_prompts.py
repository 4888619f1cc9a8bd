"""Record the prompts that LlamaIndex's default pipeline sends to the model.

This is its starter example, with a local embedder in place of OpenAI's: chunks of 1,024 tokens, the
top two, and its own template. Run it with a Python that has LlamaIndex:

    python -m benchmarks.answers.llamaindex_prompts RUN
"""

import sys

from llama_index.core import Settings, SimpleDirectoryReader, VectorStoreIndex
from llama_index.core.llms import ChatMessage, ChatResponse, LLMMetadata, MockLLM
from llama_index.embeddings.huggingface import HuggingFaceEmbedding

from benchmarks.answers.run_directory import RunDirectory

# It reads 512 tokens of a chunk, where MiniLM reads 256.
EMBEDDER = "intfloat/e5-small-v2"
WINDOW_TOKENS = 8192
calls = []


class Recorder(MockLLM):
    @property
    def metadata(self):
        return LLMMetadata(context_window=WINDOW_TOKENS, is_chat_model=True)

    def chat(self, messages, **_):
        calls.append(messages)
        return ChatResponse(message=ChatMessage(role="assistant", content="."))


def main():
    run = RunDirectory(sys.argv[1])
    Settings.llm = Recorder()
    Settings.embed_model = HuggingFaceEmbedding(
        EMBEDDER, query_instruction="query: ", text_instruction="passage: "
    )
    for group in run.merge_groups():
        if cases := run.list_missing_cases("llamaindex", group):
            documents = SimpleDirectoryReader(group.write_files(run.path / "files")).load_data()
            engine = VectorStoreIndex.from_documents(documents).as_query_engine()
        for case in cases:
            engine.query(case.question)
            system, user = (message.content for message in calls.pop())
            assert not calls, "The chunks took more than one call."
            run.add_prompt("llamaindex", case, system, user)


if __name__ == "__main__":
    main()
