# Writes quantreg.json: quantreg's simplex fits. Run it from this folder.
suppressMessages({
  library(quantreg)
  library(jsonlite)
})

visits <- read.csv("../../datasets/pbcseq.csv.gz")
formula <- "log(bili) ~ age + albumin + log(ast) + protime"

describe <- function(q, weighted) {
  visits$w <- if (weighted) visits$stage else 1
  fit <- rq(as.formula(formula), tau = q, data = visits, weights = w, method = "br")
  list(
    formula = formula, q = q, weighted = weighted, params = unname(coef(fit)),
    llf = as.numeric(logLik(fit))
  )
}

answers <- c(lapply(c(0.05, 0.25, 0.5, 0.75, 0.9), describe, weighted = FALSE), list(describe(0.3, weighted = TRUE)))
write_json(answers, "quantreg.json", auto_unbox = TRUE, digits = 13)
