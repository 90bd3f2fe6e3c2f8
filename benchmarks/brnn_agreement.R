# Usage: Rscript brnn_agreement.R TRAIN.csv UNITS SEEDS. Prints gamma, beta and the epochs for each seed.
suppressMessages(library(brnn))
arguments <- commandArgs(trailingOnly = TRUE)
train <- as.matrix(read.csv(arguments[1], header = FALSE))
for (seed in seq_len(as.integer(arguments[3]))) {
  set.seed(seed)
  X <- train[, -ncol(train), drop = FALSE]
  invisible(capture.output(fit <- brnn(X, train[, ncol(train)], neurons = as.integer(arguments[2]))))
  cat(fit$gamma, fit$beta, fit$epoch - 1, "\n")
}
