"""Configs for tiny models of each family. Each optional feature is enabled in some variant."""

from leadline.costs.config import FAMILIES

BASE = {
    "num_hidden_layers": 4,
    "hidden_size": 32,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "intermediate_size": 48,
    "vocab_size": 100,
    "pad_token_id": 0,
    "bos_token_id": 1,
    "eos_token_id": 2,
}
CLASSIC = {"num_key_value_heads": ..., "intermediate_size": ...}
NO_ATTENTION = {**CLASSIC, "num_attention_heads": ...}
SLIDING = {"sliding_window": 8}
QWEN_SLIDING = {**SLIDING, "use_sliding_window": True, "max_window_layers": 3}
LOCAL_EXPERTS = {"num_local_experts": 4, "num_experts_per_tok": 2}
EXPERTS = {"num_experts": 4, "num_experts_per_tok": 2}
QWEN_EXPERTS = {**EXPERTS, "moe_intermediate_size": 24}
SHARED = {**QWEN_EXPERTS, "shared_expert_intermediate_size": 40}
ROUTED = {
    "n_routed_experts": 4,
    "num_experts_per_tok": 2,
    "moe_intermediate_size": 24,
    "n_group": 1,
    "topk_group": 1,
}
LATENT = {
    **ROUTED,
    "num_key_value_heads": 4,
    "kv_lora_rank": 12,
    "qk_rope_head_dim": 4,
    "qk_nope_head_dim": 6,
    "v_head_dim": 10,
    "first_k_dense_replace": 1,
}
MAMBA2 = {"mamba_n_heads": 4, "mamba_d_state": 8, "mamba_n_groups": 2, "mamba_chunk_size": 8}
DELTA = {
    "head_dim": 16,
    "linear_key_head_dim": 6,
    "linear_value_head_dim": 10,
    "linear_num_key_heads": 2,
    "linear_num_value_heads": 4,
}
GEMMA4 = {**SLIDING, "head_dim": 8, "global_head_dim": 16, "vocab_size_per_layer_input": 100}
NEMOTRON = {
    **ROUTED,
    "num_hidden_layers": ...,
    "hybrid_override_pattern": "M*-E",
    "mamba_num_heads": 4,
    "mamba_head_dim": 12,
    "ssm_state_size": 8,
    "n_groups": 2,
    "chunk_size": 8,
    "moe_shared_expert_intermediate_size": 40,
}

VARIANTS = {
    "bamba": [{**MAMBA2, "attn_layer_indices": [1]}],
    "cohere": [{"use_qk_norm": True}],
    "cohere2": [SLIDING],
    "deepseek_v2": [{**LATENT, "q_lora_rank": None}],
    "deepseek_v3": [{**LATENT, "q_lora_rank": 14, "attention_bias": True}],
    "falcon": [
        CLASSIC,
        {**CLASSIC, "new_decoder_architecture": True, "num_kv_heads": 2},
        {**CLASSIC, "multi_query": False, "parallel_attn": False, "bias": True},
    ],
    "falcon_h1": [{**MAMBA2, "mamba_d_ssm": 48}],
    "falcon_mamba": [NO_ATTENTION],
    "gemma2": [SLIDING],
    "gemma3_text": [{**SLIDING, "sliding_window_pattern": 3}],
    "gemma4_text": [
        {**GEMMA4, "hidden_size_per_layer_input": 0},
        {
            **GEMMA4,
            "layer_types": ["sliding_attention", "full_attention"] * 2,
            "hidden_size_per_layer_input": 6,
            "num_kv_shared_layers": 2,
            "use_double_wide_mlp": True,
            "attention_k_eq_v": True,
            "num_global_key_value_heads": 1,
            "enable_moe_block": True,
            "num_experts": 4,
            "top_k_experts": 2,
            "moe_intermediate_size": 24,
        },
    ],
    "glm4_moe": [{**ROUTED, "use_qk_norm": True, "attention_bias": True}],
    "glm4_moe_lite": [{**LATENT, "q_lora_rank": 14}],
    "gpt2": [CLASSIC],
    "gpt_bigcode": [{**CLASSIC, "n_inner": 40}],
    "gpt_neox": [{"num_key_value_heads": ...}],
    "gpt_oss": [{**SLIDING, **LOCAL_EXPERTS}],
    "gptj": [{**CLASSIC, "rotary_dim": 4}],
    "granitemoe": [LOCAL_EXPERTS],
    "granitemoehybrid": [
        {**MAMBA2, **experts, "layer_types": ["mamba", "attention"] * 2}
        for experts in (LOCAL_EXPERTS, {"num_local_experts": 0})
    ],
    "jamba": [
        {**EXPERTS, "attn_layer_period": 4, "attn_layer_offset": 2, "use_mamba_kernels": False}
    ],
    "lfm2": [{"full_attn_idxs": [1, 3]}],
    "llama": [
        {"num_key_value_heads": 4},
        {"head_dim": 12, "attention_bias": True, "mlp_bias": True},
        {"num_key_value_heads": 1, "tie_word_embeddings": True},
    ],
    "llama4_text": [
        {
            **LOCAL_EXPERTS,
            "attention_chunk_size": 8,
            "interleave_moe_layer_step": 2,
            "intermediate_size_mlp": 56,
        }
    ],
    "mamba": [NO_ATTENTION],
    "mamba2": [{**NO_ATTENTION, "num_heads": 4, "head_dim": 16, "n_groups": 2, "chunk_size": 8}],
    "minimax_m2": [LOCAL_EXPERTS],
    "ministral": [{**SLIDING, "head_dim": 8}],
    "mistral": [SLIDING, {"sliding_window": None}],
    "mixtral": [LOCAL_EXPERTS],
    "nemotron_h": [NEMOTRON, {**NEMOTRON, "moe_latent_size": 16}],
    "olmo3": [SLIDING],
    "olmoe": [EXPERTS],
    "phi3": [SLIDING],
    "qwen2": [SLIDING, QWEN_SLIDING],
    "qwen2_moe": [{**SHARED, **QWEN_SLIDING, "decoder_sparse_step": 2}],
    "qwen3": [QWEN_SLIDING],
    "qwen3_moe": [{**QWEN_EXPERTS, "mlp_only_layers": [1]}],
    "qwen3_next": [{**SHARED, **DELTA}],
    "qwen3_5_text": [DELTA],
    "qwen3_5_moe_text": [{**SHARED, **DELTA, "intermediate_size": ...}],
    "smollm3": [{**SLIDING, "use_sliding_window": True}],
    "starcoder2": [SLIDING],
}

TINY_MODELS = {
    f"{name}-{index}": (name, {k: v for k, v in (BASE | variant).items() if v is not ...})
    for name in FAMILIES
    for index, variant in enumerate(VARIANTS.get(name, [{}]))
}
