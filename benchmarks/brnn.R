# Usage: Rscript brnn.R TRAIN.csv TEST.csv UNITS SEED. Prints the seconds of one fit, then the predictions.
suppressMessages(library(brnn))
arguments <- commandArgs(trailingOnly = TRUE)
train <- as.matrix(read.csv(arguments[1], header = FALSE))
test <- as.matrix(read.csv(arguments[2], header = FALSE))
set.seed(as.integer(arguments[4]))
fit_once <- function(rows, units) brnn(train[rows, -ncol(train)], train[rows, ncol(train)], neurons = units)
invisible(capture.output(fit_once(seq(1, nrow(train), length.out = 60), 2)))  # load and compile the R code
invisible(capture.output(seconds <- system.time(fit <- fit_once(seq_len(nrow(train)), as.integer(arguments[3])))))
cat(seconds[["elapsed"]], format(predict(fit, test), digits = 12), sep = "\n")
