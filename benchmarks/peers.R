# Runs one peer on the arrays in a folder. Only the fitting call is timed.
suppressMessages(library(jsonlite))
folder <- commandArgs(trailingOnly = TRUE)[1]
job <- fromJSON(file.path(folder, "job.json"))
data <- lapply(setNames(nm = names(job$shapes)), function(name) {
  shape <- job$shapes[[name]]
  values <- readBin(file.path(folder, name), "double", prod(shape))
  if (length(shape) == 2) matrix(values, shape[1]) else values
})

timed <- function(fit) {
  times <- numeric(job$repeats)
  for (k in seq_along(times)) {
    start <- Sys.time()
    output <- fit()
    times[k] <- as.numeric(Sys.time() - start, units = "secs")
  }
  list(seconds = median(times), output = output)
}

peers <- list(
  glmnet = function() {
    suppressMessages(library(glmnet))
    X <- data$X
    if (!is.null(data$starts)) {
      X <- sparseMatrix(data$rows, p = data$starts, x = X, dims = c(length(data$y), length(data$starts) - 1), index1 = FALSE)
    }
    run <- timed(function() {
      glmnet(X, data$y, family = job$family, lambda = data$lambdas, thresh = job$tol, maxit = 1e7)
    })
    cells <- Matrix::summary(coef(run$output))
    list(seconds = run$seconds, lambda = cells$j - 1, column = cells$i - 1, value = cells$x)
  },
  cv_glmnet = function() {
    suppressMessages(library(glmnet))
    run <- timed(function() cv.glmnet(data$X, data$y, lambda = data$lambdas, thresh = job$tol, maxit = 1e7))
    list(seconds = run$seconds)
  },
  held_out_glmnet = function() {
    suppressMessages(library(glmnet))
    set.seed(job$seed)
    eta <- numeric(length(data$y))
    seconds <- 0
    for (fold in unique(data$folds)) {
      held <- data$folds == fold
      spent <- system.time(fit <- cv.glmnet(data$X[!held, ], data$y[!held], family = job$family))
      seconds <- seconds + spent[["user.self"]] + spent[["sys.self"]]
      eta[held] <- predict(fit, data$X[held, ], s = "lambda.min")
    }
    list(seconds = seconds, eta = eta)
  },
  susie = function() {
    suppressMessages(library(susieR))
    lapply(seq_len(ncol(data$Y)), function(run) {
      seconds <- system.time(fit <- suppressMessages(susie(data$X, data$Y[, run])))[["elapsed"]]
      list(seconds = seconds, sets = unname(lapply(fit$sets$cs, function(members) I(members - 1))))
    })
  },
  bcva_data = function() list(table = mmrm::bcva_data),
  mmrm = function() {
    suppressMessages(library(mmrm))
    run <- timed(function() summary(mmrm(as.formula(job$formula), bcva_data)))
    list(seconds = run$seconds, llf = as.numeric(run$output$aic_list$logLik), se = unname(run$output$coefficients[, 2]))
  },
  lme4 = function() {
    suppressMessages(library(lme4))
    table <- as.data.frame(data)
    formula <- as.formula(job$formula)
    run <- timed(function() {
      if (job$family == "gaussian") lmer(formula, table, REML = job$reml) else glmer(formula, table, job$family)
    })
    list(seconds = run$seconds, llf = as.numeric(logLik(run$output)))
  }
)
write_json(peers[[job$peer]](), file.path(folder, "answer.json"), auto_unbox = TRUE, digits = NA)
