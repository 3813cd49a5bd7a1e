# Writes multinomial.json. Run it from this folder, with the R packages nnet, glmnet and jsonlite.
suppressMessages({library(nnet); library(glmnet); library(jsonlite)})

bundled <- function(name) read.csv(sprintf("../../datasets/%s.csv.gz", name), stringsAsFactors = TRUE)
pbc <- subset(bundled("pbcseq"), day == 0)
khan <- bundled("khan")

by_nnet <- function(response, terms, reference = NULL, weights = NULL) {
  table <- transform(pbc, y = factor(pbc[[response]]), w = if (is.null(weights)) 1 else pbc[[weights]])
  if (!is.null(reference)) table$y <- relevel(table$y, as.character(reference))
  formula <- as.formula(paste("y ~", terms))
  # Its BFGS stops on the likelihood's change, and gets five digits only on columns of like scale.
  X <- model.matrix(formula, table)
  to_coefficients <- solve(qr.R(qr(X))) * sqrt(nrow(X))
  Z <- X %*% to_coefficients
  fit <- multinom(y ~ 0 + Z, table, weights = w, reltol = 1e-16, abstol = 0, maxit = 10000, trace = FALSE, Hess = TRUE)
  by_class <- kronecker(diag(nlevels(table$y) - 1), to_coefficients)
  errors <- matrix(sqrt(diag(by_class %*% vcov(fit) %*% t(by_class))), ncol(X))
  list(formula = paste(response, "~", terms), reference = reference, weights = weights, llf = as.numeric(logLik(fit)),
       coefficients = unname(to_coefficients %*% t(coef(fit))), errors = errors,
       probabilities = unname(fitted(fit)[1:5, order(levels(table$y))]))
}

by_glmnet <- function(alpha, standardize = TRUE, columns = ncol(khan) - 1) {
  X <- as.matrix(khan[names(khan) != "Y"])[, 1:columns]
  fit <- glmnet(X, khan$Y, family = "multinomial", type.multinomial = "grouped", alpha = alpha, standardize = standardize,
                nlambda = 12, lambda.min.ratio = 0.05, thresh = 1e-20, maxit = 1e8)
  kept <- c(4, 8, 12)
  tables <- lapply(kept, function(k) sapply(coef(fit), function(path) path[, k]))
  used <- lapply(tables, function(table) unname(which(rowSums(table != 0) > 0)))
  list(alpha = alpha, standardize = standardize, columns = columns, top = fit$lambda[1], lambdas = fit$lambda[kept],
       used = lapply(used, `-`, 1), coefficients = Map(function(table, rows) unname(table[rows, ]), tables, used))
}

answers <- list(
  nnet = list(
    by_nnet("stage", "age + log(bili) + albumin + spiders"),
    by_nnet("status", "age + sex + log(bili) * trt", reference = 2),
    by_nnet("status", "age + protime", weights = "albumin")
  ),
  glmnet = list(by_glmnet(1), by_glmnet(1, standardize = FALSE), by_glmnet(0.5, columns = 100), by_glmnet(0, columns = 90))
)
write_json(answers, "multinomial.json", auto_unbox = TRUE, digits = 10, null = "null")
