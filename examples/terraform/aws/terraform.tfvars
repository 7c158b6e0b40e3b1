stage        = "prod"
align_memory = 32768
