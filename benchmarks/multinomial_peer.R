# glmnet's side of multinomial_speed.py. Only the fitting call is timed.
suppressMessages({library(glmnet); library(jsonlite)})
folder <- commandArgs(trailingOnly = TRUE)[1]
job <- fromJSON(file.path(folder, "job.json"))
read <- function(name) array(readBin(file.path(folder, name), "double", prod(job$shapes[[name]])), job$shapes[[name]])
X <- read("X")
y <- read("y")
lambdas <- c(read("lambdas"))

times <- numeric(job$repeats)
for (k in seq_along(times)) {
  start <- Sys.time()
  fit <- glmnet(X, y, family = "multinomial", type.multinomial = "grouped", lambda = lambdas, thresh = job$tol, maxit = 1e7)
  times[k] <- as.numeric(Sys.time() - start, units = "secs")
}
by_class <- lapply(coef(fit), Matrix::summary)
cells <- do.call(rbind, Map(function(cells, k) transform(as.data.frame(cells), class = k - 1), by_class, seq_along(by_class)))
answer <- list(seconds = median(times), lambda = cells$j - 1, column = (cells$i - 1) * ncol(y) + cells$class, value = cells$x)
write_json(answer, file.path(folder, "answer.json"), auto_unbox = TRUE, digits = NA)
