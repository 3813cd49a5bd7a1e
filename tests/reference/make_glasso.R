# Rebuilds glasso.json. Needs glasso and jsonlite. Run it in this folder: Rscript make_glasso.R

returns <- as.matrix(read.csv("../../datasets/french.csv.gz")[, 7:36])

fit <- function(rows, lam, standardize) {
  S <- if (standardize) cor(returns[1:rows, ]) else cov(returns[1:rows, ]) * (rows - 1) / rows
  precision <- glasso::glasso(S, lam, penalize.diagonal = FALSE, thr = 1e-12, maxit = 1e5)$wi
  list(rows = rows, lam = lam, standardize = standardize, upper = precision[upper.tri(S, diag = TRUE)])
}

fits <- list(fit(819, 0.85, TRUE), fit(819, 0.05, TRUE), fit(20, 0.1, TRUE), fit(120, 3e-4, FALSE))
answer <- list(version = as.character(packageVersion("glasso")), fits = fits)
jsonlite::write_json(answer, "glasso.json", digits = I(11), auto_unbox = TRUE)
