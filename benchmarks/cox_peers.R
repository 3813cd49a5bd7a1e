# Runs glmnet's Cox path on the arrays in a folder, or coxme on data that come with it. Only the fits are timed.
suppressMessages({
  library(jsonlite)
  library(survival)
})
folder <- commandArgs(trailingOnly = TRUE)[1]
job <- fromJSON(file.path(folder, "job.json"))
read <- function(name) array(readBin(file.path(folder, name), "double", prod(job$shapes[[name]])), job$shapes[[name]])

if (job$peer == "glmnet") {
  suppressMessages(library(glmnet))
  X <- read("X")
  y <- Surv(read("y")[, 1], read("y")[, 2])
  lambdas <- c(read("lambdas"))
  spent <- system.time(fit <- glmnet(X, y, family = "cox", lambda = lambdas, thresh = job$tol, maxit = 1e7))
  cells <- Matrix::summary(fit$beta)
  answer <- list(seconds = spent[["elapsed"]], lambda = cells$j - 1, column = cells$i, value = cells$x)
} else {
  suppressMessages(library(coxme))
  data(eortc)
  answer <- sapply(names(job$formulas), function(name) {
    formula <- as.formula(job$formulas[[name]])
    table <- na.omit(get(name)[all.vars(formula)])
    times <- numeric(job$repeats)
    for (k in seq_along(times)) {
      start <- Sys.time()
      fit <- coxme(formula, table)
      times[k] <- as.numeric(Sys.time() - start, units = "secs")
    }
    list(seconds = median(times), llf = fit$loglik[["Integrated"]], table = as.list(table))
  }, simplify = FALSE)
}
write_json(answer, file.path(folder, "answer.json"), auto_unbox = TRUE, digits = NA)
