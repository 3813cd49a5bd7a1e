# Rebuilds grpreg.json. Run from this folder:
#   Rscript make_grpreg.R

library(grpreg)

responses <- c(gaussian = "y", binomial = "binary", poisson = "count")
penalties <- c(group_lasso = "grLasso", group_scad = "grSCAD", group_mcp = "grMCP")

# Unequal sizes. One of the tall table's groups is not contiguous.
groupings <- list(
  wide = rep(1:16, c(3, 2, 1, 4, 5, 2, 3, 6, 1, 2, 4, 3, 5, 2, 3, 4)),
  tall = c(1, 1, 2, 3, 3, 4, 3, 5)
)

# Each group's centred columns, replaced by an orthogonal basis with mean squares of 1.
orthonormalize <- function(x, group) {
  for (g in unique(group)) x[, group == g] <- sqrt(nrow(x)) * qr.Q(qr(scale(x[, group == g], scale = FALSE)))
  x
}

penalty_slope <- function(penalty, t, level, a) {
  switch(penalty,
    group_lasso = level,
    group_scad = min(level, max(a * level - t, 0) / (a - 1)),
    group_mcp = max(level - t / a, 0)
  )
}

# The worst violation of the optimality conditions of mean loss + penalty, on the orthonormal scale.
kkt_violation <- function(params, lambda, x, y, group, family, penalty, a) {
  residual <- y - get(family)()$linkinv(params[1] + drop(x %*% params[-1]))
  z <- orthonormalize(x, group)
  by_group <- vapply(unique(group), function(g) {
    members <- group == g
    pull <- crossprod(z[, members], residual) / nrow(x)
    beta <- crossprod(z[, members], x[, members, drop = FALSE] %*% params[-1][members]) / nrow(x)
    level <- if (g == 0) 0 else lambda * sqrt(sum(members))
    size <- norm(beta, "F")
    if (size == 0) return(norm(pull, "F") - level)
    norm(pull - penalty_slope(penalty, size, level, a) * beta / size, "F")
  }, 0)
  max(by_group, abs(mean(residual)))
}

# The length of the path's first stretch, on which the loss outweighs the penalty's concavity
# on the columns in use at each lambda and at the next.
convex_length <- function(path, x, group, concavity) {
  z <- orthonormalize(x, group)
  used <- path$beta[-1, ] != 0
  convex <- vapply(seq_len(ncol(used) - 1), function(k) {
    min(eigen(crossprod(z[, used[, k] | used[, k + 1]]) / nrow(z))$values) > concavity
  }, TRUE)
  sum(cumprod(convex))
}

grpreg_case <- function(data, family, penalty = "group_lasso", a = NULL, unpenalized_group = NULL) {
  file <- paste0(data, ".csv")
  table <- read.csv(file)
  x <- as.matrix(table[startsWith(names(table), "x")])
  y <- table[[responses[[family]]]]
  group <- groupings[[data]]
  group[group %in% unpenalized_group] <- 0
  fit <- function(...) {
    grpreg(x, y, group, penalty = penalties[[penalty]], family = family, eps = 1e-12, max.iter = 1e8, ...)
  }
  if (penalty == "group_lasso") {
    lambda_max <- fit(nlambda = 2, lambda.min = 0.5)$lambda[1]
    path <- fit(lambda = signif(lambda_max * c(0.7, 0.4, 0.2, 0.1), 4))
    kept <- 1:4
  } else {
    path <- fit(gamma = a)
    lambda_max <- path$lambda[1]
    last <- convex_length(path, x, group, if (penalty == "group_scad") 1 / (a - 1) else 1 / a)
    # Far down a tall path nothing is shrunk any more.
    last <- min(last, sum(path$lambda > 0.03 * lambda_max))
    kept <- round(last * 1:4 / 4)
  }
  lambdas <- path$lambda[kept]
  params <- path$beta[, kept]
  rownames(params)[1] <- "Intercept"
  violation <- max(vapply(1:4, function(k) kkt_violation(params[, k], lambdas[k], x, y, group, family, penalty, a), 0))
  name <- paste(c(data, family, penalty, if (!is.null(unpenalized_group)) "unpenalized"), collapse = "_")
  message(
    name, ": KKT violation / lambda_max = ", signif(violation / lambda_max, 2),
    "; columns in use: ", toString(colSums(params[-1, ] != 0))
  )
  stopifnot(violation < 1e-6 * lambda_max)
  list(
    name = name, data = file, formula = paste(responses[[family]], "~ cols('x*')"), family = family,
    penalty = penalty, a = a,
    groups = as.list(setNames(sprintf("g%02d", group), colnames(x))[group > 0]),
    unpenalized = I(colnames(x)[group == 0]), lambda_max = lambda_max, kkt_violation = violation,
    lambdas = lambdas, params = lapply(1:4, function(k) as.list(params[, k]))
  )
}

answers <- list(
  source = paste("grpreg", packageDescription("grpreg")$Version),
  note = "params holds one set of coefficients for each of lambdas; README.md gives grpreg's conventions",
  fits = list(
    grpreg_case("wide", "gaussian"),
    grpreg_case("wide", "binomial"),
    grpreg_case("wide", "poisson"),
    grpreg_case("tall", "gaussian"),
    grpreg_case("tall", "binomial"),
    grpreg_case("tall", "poisson"),
    grpreg_case("wide", "gaussian", unpenalized_group = 2),
    grpreg_case("tall", "binomial", unpenalized_group = 3),
    grpreg_case("wide", "gaussian", "group_scad", a = 8),
    grpreg_case("wide", "gaussian", "group_mcp", a = 7),
    grpreg_case("tall", "gaussian", "group_scad", a = 4),
    grpreg_case("tall", "gaussian", "group_mcp", a = 3)
  )
)
writeLines(jsonlite::toJSON(answers, auto_unbox = TRUE, digits = NA, pretty = 1, null = "null"), "grpreg.json")
