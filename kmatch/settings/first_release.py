"""The settings of format version 1. Their fingerprints name stored runs, so this never changes."""

FIRST_RELEASE = frozenset(
    """
    text_a_column text_b_column label_column group_column encoding header sheet train_file dev_file
    test_file dev_fraction dataset data_dir dataset_variant task positive_label ignore_label
    matcher regularizer loss list_size init_from teacher teacher_weight teacher_layers
    unlabelled_file mined_pairs seed epochs max_steps batch_size learning_rate warmup_fraction decay
    weight_decay clip_norm average_fraction eval_steps patience metric ranking_queries
    train_unanswerable precision checkpoint_seconds devices accumulation_steps xla
    steps_per_execution workers worker_index coordinator regularizer_weight positives_only
    mmd_bandwidth critic_steps critic_clip critic_hidden_dim critic_learning_rate critic_batches
    train_embeddings symmetric embeddings max_length hidden_dim blocks encoder_layers kernel_size
    alignment alignment_sharpness head_features dropout signals lstm_units word_rnn_units gru_units
    k_max backbone pooling head
    """.split()  # noqa: SIM905
)
