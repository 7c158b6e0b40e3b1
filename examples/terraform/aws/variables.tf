variable "stage" {
  default = "dev"
}

variable "align_memory" {
  type    = number
  default = 16384
}

variable "small_job_memory" {
  type    = number
  default = 8192
}
