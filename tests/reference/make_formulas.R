# Writes formulas.json: a simulated trial, and lme4's fits of formulas as R users write them.
library(lme4)
library(splines)

set.seed(1)
d <- expand.grid(time = 0:5, id = 1:12)
d$arm <- c("drug", "placebo")[d$id %% 2 + 1]
d$site <- c("north", "south", "west")[d$id %% 3 + 1]
d$task <- c("a", "b", "c")[d$time %% 3 + 1]
d$x <- round(runif(72, 1, 5), 2)
d$dose <- round(rexp(72) * (runif(72) > 0.6), 2)
d$size <- rpois(72, 10) + 1
d$yield <- round(20 + rnorm(12, sd = 2)[d$id] + rnorm(36)[d$id + 12 * (d$time %% 3)] + d$time + rnorm(72), 2)
d$cases <- rbinom(72, d$size, plogis(rnorm(12)[d$id]))

fixed <- c(
  "time %in% arm", "(time + x) %in% (arm + site)", "x * time %in% arm",
  "as.factor(time)", "ordered(time)", "as.ordered(site)", "factor(site, c('west', 'south', 'north'))",
  "factor(time, levels = 5:0, labels = c('f', 'e', 'd', 'c', 'b', 'a'))",
  "relevel(factor(site), ref = 'west')", "relevel(as.factor(time), '3')", "relevel(factor(time), 3)",
  "as.numeric(factor(site))", "as.numeric(time > 2)", "as.integer(x)", "as.numeric(as.character(factor(time)))",
  "interaction(arm, site)", "dummy(site)", "dummy(time, c('1', '4'))",
  "pmax(time - 2, 0) + pmin(x, 3, time)", "ifelse(time > 2 & x < 3, 'yes', 'no')",
  "I(!time > 2) + I(site %in% c('north', 'west')) + I(time %in% 1:2) + I(time %% 2) + I(x %/% 2)",
  "sin(2 * pi * time / 6) + cos(2 * pi * time / 6)", "log(x, 2) + qlogis(x / 6) + ceiling(x)",
  "poly(x, 2, raw = T) + scale(time, scale = FALSE)", "I((x - mean(x)) / sd(x)) + I(x > median(x, na.rm = TRUE))",
  "cut(x, 3)", "cut(time, c(-Inf, 2, 4, Inf), right = FALSE)", "cut(x, quantile(x), include.lowest = TRUE)",
  "bs(x, knots = c(3, 2, 4))", "bs(x, df = 4, degree = 2, Boundary.knots = c(0, 6))",
  "splines::ns(x, knots = c(3, 2), Boundary.knots = c(1.5, 4.5))"
)
# Quantiles coincide. R keeps columns that are aliased, so the fit is the same but not the coefficients.
tied <- c("ns(dose, df = 3)", "ns(dose, df = 6)", "bs(dose, df = 6)", "bs(pmin(x, 3), df = 6)", "ns(x * (abs(x - 3) > 1.3) + 3 * (abs(x - 3) <= 1.3), 4)")
normal <- c(
  paste("yield ~", c(fixed, tied), "+ (1 | id)"),
  "yield ~ 1 | id", "yield ~ time | id", "yield / x ~ time + (1 | id)", "log(yield) - x ~ time + (1 | id)",
  "yield ~ task + (1 | id) + (1 | interaction(id, task))",
  "yield ~ time + (1 | id) + (0 + dummy(task, 'b') | id)"
)
record <- function(formula, fit) list(formula = formula, llf = c(logLik(fit)), params = I(unname(fixef(fit))))
linear <- function(formula) record(formula, lmer(as.formula(formula), d, REML = FALSE))
fits <- lapply(normal, linear)
for (k in length(fixed) + seq_along(tied)) fits[[k]]$params <- NULL
by_task <- "yield ~ time + (1 | id) + (0 + dummy(task, 'a') | id) + (0 + dummy(task, 'b') | id) + (0 + dummy(task, 'c') | id)"
jsonlite::write_json(
  list(
    source = paste("lme4", packageVersion("lme4")), data = d, normal = fits, by_task = linear(by_task),
    threshold = record("yield > 22 ~ time + (1 | id)", glmer(yield > 22 ~ time + (1 | id), d, binomial)),
    proportion = record("cases / size ~ time + (1 | id)", glmer(cases / size ~ time + (1 | id), d, binomial, weights = size))
  ),
  "formulas.json", dataframe = "columns", digits = 8, auto_unbox = TRUE
)
