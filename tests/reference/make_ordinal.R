# Writes ordinal.json, wine.csv and soup.csv: fits of clm and clmm from the package ordinal. Run it from this folder.
suppressMessages({
  library(ordinal)
  library(jsonlite)
})

write.csv(wine[c("rating", "temp", "contact", "bottle", "judge")], "wine.csv", row.names = FALSE, quote = FALSE)
write.csv(soup[c("RESP", "PROD", "PRODID", "SURENESS", "DAY", "GENDER")], "soup.csv", row.names = FALSE, quote = FALSE)
pbcseq <- read.csv("../../datasets/pbcseq.csv.gz")
tables <- list(
  wine = read.csv("wine.csv"), soup = read.csv("soup.csv"),
  baseline = transform(subset(pbcseq, day == 0), w = 1 + id %% 3),
  btheb = transform(na.omit(read.csv("../../datasets/btheb.csv.gz")), grade = pmin(bdi %/% 10, 3))
)

describe <- function(fit, data, formula, link, ...) {
  errors <- sqrt(diag(vcov(fit)))
  list(
    data = data, formula = formula, link = link, ..., llf = as.numeric(logLik(fit)), params = I(unname(fit$beta)),
    bse = I(unname(errors[names(fit$beta)])), thresholds = unname(fit$alpha),
    threshold_bse = unname(errors[names(fit$alpha)])
  )
}

fit_plain <- function(data, formula, link = "logit", weighted = FALSE) {
  rows <- tables[[data]]
  if (!weighted) rows$w <- 1
  fit <- clm(as.formula(formula), data = rows, weights = w, link = link, control = list(gradTol = 1e-10))
  describe(fit, data, formula, link, weighted = weighted, fitted = head(fitted(fit), 10))
}

fit_mixed <- function(data, formula, link = "logit", points = 1) {
  fit <- clmm(as.formula(formula), data = tables[[data]], link = link, nAGQ = points)
  blocks <- lapply(VarCorr(fit), function(block) unname(matrix(block, nrow(block))))
  describe(fit, data, formula, link, quadrature = points, cov_re = blocks)
}

plain <- list(
  fit_plain("wine", "ordered(rating) ~ temp * contact"),
  fit_plain("wine", "ordered(rating) ~ temp + contact", "probit"),
  fit_plain("soup", "ordered(SURENESS) ~ PROD + DAY + GENDER"),
  fit_plain("baseline", "ordered(stage) ~ log(bili) + albumin + age + sex"),
  fit_plain("baseline", "ordered(stage) ~ log(bili) + albumin + offset(age / 50)", "probit", TRUE)
)
mixed <- list(
  fit_mixed("wine", "ordered(rating) ~ temp + contact + (1 | judge)"),
  fit_mixed("wine", "ordered(rating) ~ temp + contact + (1 | judge)", points = 10),
  fit_mixed("wine", "ordered(rating) ~ temp + contact + (1 | judge)", "probit"),
  fit_mixed("soup", "ordered(SURENESS) ~ PROD + (1 | RESP)", "probit", 10),
  fit_mixed("soup", "ordered(SURENESS) ~ PROD + (1 | RESP) + (1 | PRODID)"),
  fit_mixed("btheb", "ordered(grade) ~ treatment + month + (1 | patient)", points = 10),
  fit_mixed("soup", "ordered(SURENESS) ~ PROD + (PROD | RESP)")
)
answers <- list(version = as.character(packageVersion("ordinal")), plain = plain, mixed = mixed)
write_json(answers, "ordinal.json", digits = 12, auto_unbox = TRUE)
