# Rebuilds flexmix.json from the bundled pbcseq data, with the first visit of each patient. Run from this folder:
#   Rscript make_flexmix.R
#
# FLXMRglm multiplies each variance by n / (n - coefficients), so its EM stops short of the maximum likelihood.
# `stock` holds its answer as it is. `ml` is flexmix's with that factor taken out of the driver's M step, continued
# from the stock answer's posteriors.

suppressPackageStartupMessages(library(flexmix))

visits <- read.csv("../../datasets/pbcseq.csv.gz")
first <- visits[!duplicated(visits$id), ]
control <- list(tolerance = 1e-14, iter.max = 20000, minprior = 0)

uncorrected <- function() {
  driver <- FLXMRglm()
  stock_fit <- driver@fit
  define <- driver@defineComponent
  driver@fit <- function(x, y, w, component) {
    para <- stock_fit(x, y, w, component)@parameters
    define(list(coef = para$coef, df = ncol(x) + 1, sigma = para$sigma * sqrt(1 - ncol(x) / nrow(x))))
  }
  driver
}

describe <- function(fit) {
  order <- order(-prior(fit))
  values <- unname(parameters(fit))[, order]
  list(
    llf = as.numeric(logLik(fit)), bic = BIC(fit), mixing_weights = prior(fit)[order],
    params = head(values, -1), sd = as.vector(tail(values, 1)), memberships = posterior(fit)[1:10, order]
  )
}

answer <- function(formula, k) {
  set.seed(1)
  stock <- stepFlexmix(as.formula(formula), data = first, k = k, nrep = 20, control = control, verbose = FALSE)
  ml <- flexmix(as.formula(formula), data = first, cluster = posterior(stock), model = uncorrected(), control = control)
  list(formula = formula, n_components = k, stock = describe(stock), ml = describe(ml))
}

fits <- list(
  answer("log(bili) ~ albumin + protime", 2),
  answer("bili ~ albumin + age + ast", 2),
  answer("bili ~ ast", 3),
  answer("protime ~ log(bili) + edema", 2)
)
source <- paste("flexmix", packageVersion("flexmix"))
jsonlite::write_json(list(source = source, fits = fits), "flexmix.json", digits = 12, auto_unbox = TRUE)
