# Runs limma, or lmerTest on one gene after another, on the arrays in a folder. Only the fits and their tests are timed.
suppressMessages({
  library(jsonlite)
  library(limma)
  library(lmerTest)
})
folder <- commandArgs(trailingOnly = TRUE)[1]
job <- fromJSON(file.path(folder, "job.json"))
read <- function(name) readBin(file.path(folder, name), "double", prod(job$shapes[[name]]))
table <- as.data.frame(sapply(c("subject", "time", "arm", "batch"), read))
genes <- matrix(read("genes"), job$shapes$genes[1])

by_limma <- function() {
  topTable(eBayes(lmFit(genes, model.matrix(~ arm * time, table))), "arm:time", Inf, sort.by = "none")$t
}
by_lmertest <- function(rows) {
  formula <- as.formula(paste("y ~ arm * time", job$bars))
  sapply(rows, function(gene) {
    table$y <- genes[gene, ]
    coef(summary(suppressWarnings(suppressMessages(lmer(formula, table)))))["arm:time", "t value"]
  })
}
if (job$bars == "") {
  seconds <- median(replicate(7, system.time(statistics <<- by_limma())[["elapsed"]]))
} else {
  invisible(by_lmertest(1:2))
  seconds <- system.time(statistics <- by_lmertest(seq_len(nrow(genes))))[["elapsed"]]
}
write_json(list(seconds = seconds, t = statistics), file.path(folder, "answer.json"), auto_unbox = TRUE, digits = NA)
