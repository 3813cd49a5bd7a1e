# Writes emmeans.json: marginal means, slopes and contrasts after lm, glm, lmer and glmer. Run it from this folder.
suppressMessages({
  library(lmerTest)
  library(emmeans)
  library(jsonlite)
})
emm_options(lmer.df = "satterthwaite", lmerTest.limit = 1e5, msg.interaction = FALSE)

bundled <- function(name) read.csv(file.path("../../datasets", paste0(name, ".csv.gz")), stringsAsFactors = TRUE)
pbcseq <- transform(bundled("pbcseq"), year = day / 365)
first <- subset(pbcseq, day == 0)
tables <- list(
  pbcseq = pbcseq, first = first, gap = subset(first, !(stage == 1 & sex == "m")), epil = bundled("epil"),
  cbpp = read.csv("cbpp.csv")
)
precise <- glmerControl(
  optimizer = "bobyqa", tolPwrss = 1e-13, optCtrl = list(rhoend = 1e-9, maxfun = 1e5), check.conv.grad = "ignore"
)
linear <- lmerControl(optimizer = "bobyqa", optCtrl = list(rhoend = 1e-10, maxfun = 1e5))

# The columns are in this order whatever emmeans calls them.
numbers <- function(grid, scale, adjust = "none") {
  set.seed(1)
  table <- summary(grid, infer = TRUE, type = scale, adjust = adjust)
  at <- match("SE", names(table))
  list(
    estimate = I(table[[at - 1]]), se = I(table$SE), df = I(pmin(table$df, 1e300)), lower = I(table[[at + 2]]),
    upper = I(table[[at + 3]]), p = I(table$p.value)
  )
}

# `reference` is a level's position, from 1.
ask <- function(variables, by = NULL, at = list(), slope = NULL, scale = "link", reference = NULL, adjust = "none") {
  list(variables = I(variables), by = by, at = at, slope = slope, scale = scale, reference = reference, adjust = adjust)
}

answer <- function(fit, data, question) {
  arguments <- list(fit, specs = c(question$variables), by = question$by, at = question$at, data = data)
  grid <- if (is.null(question$slope)) {
    do.call(emmeans, arguments)
  } else {
    do.call(emtrends, c(arguments, var = question$slope, delta.var = 1e-6))
  }
  compared <- if (is.null(question$reference)) pairs(grid) else contrast(grid, "trt.vs.ctrl", ref = question$reference)
  adjust <- if (question$adjust == "dunnett") "mvt" else question$adjust
  means <- numbers(grid, question$scale)
  c(Filter(length, question), list(means = means, contrasts = numbers(compared, question$scale, adjust)))
}

study <- function(model, name, formula, ..., family = NULL, link = NULL) {
  parsed <- as.formula(formula)
  data <- na.omit(tables[[name]][all.vars(parsed)])
  law <- if (!is.null(family)) get(family)(link)
  fit <- switch(model,
    lm = do.call(lm, list(parsed, data)),
    glm = do.call(glm, list(parsed, law, data, control = list(epsilon = 1e-14, maxit = 100))),
    lmm = do.call(lmer, list(parsed, data, control = linear)),
    glmm = do.call(glmer, list(parsed, data, law, precise))
  )
  questions <- lapply(list(...), answer, fit = fit, data = data)
  Filter(length, list(model = model, data = name, formula = formula, family = family, link = link, questions = questions))
}

studies <- list(
  study(
    "lm", "first", "albumin ~ factor(stage) * sex + log(chol) + poly(age, 2) + hepato",
    ask("stage", "sex"), ask("stage", adjust = "tukey"), ask("stage", "sex", reference = 1, adjust = "dunnett"),
    ask("stage", adjust = "bonferroni"), ask("stage", adjust = "holm"), ask(c("sex", "hepato"), reference = 3),
    ask("age", at = list(age = c(40, 50, 60), stage = c(3, 4))), ask("chol", slope = "chol", at = list(chol = c(200, 400)))
  ),
  study(
    "lm", "first", "log(bili) ~ factor(edema) * age + sex",
    ask("edema", scale = "response", adjust = "tukey"), ask("edema", slope = "age", reference = 1)
  ),
  study("lm", "first", "log2(ast) ~ ordered(stage) + sex", ask("sex", scale = "response")),
  study("lm", "epil", "log(y + 1) ~ trt + log(base)", ask("trt", scale = "response")),
  study("lm", "gap", "albumin ~ factor(stage) * sex + age", ask("stage", "sex"), ask("sex", "stage"), ask("stage")),
  study(
    "glm", "first", "hepato ~ factor(edema) + sex + log(bili)", family = "binomial", link = "logit",
    ask("sex"), ask("sex", at = list(edema = c(0, 0.5)), scale = "response")
  ),
  study(
    "glm", "first", "spiders ~ factor(edema) + age", family = "binomial", link = "probit", ask("edema", scale = "response")
  ),
  study(
    "glm", "epil", "y ~ trt * factor(period) + age + offset(lbase)", family = "poisson", link = "log",
    ask("trt", "period", scale = "response"), ask("period", reference = 1, adjust = "dunnett")
  ),
  study(
    "glm", "first", "bili ~ factor(edema) + age", family = "Gamma", link = "inverse", ask("edema", scale = "response")
  ),
  study(
    "lmm", "pbcseq", "log(bili) ~ trt * year + age + sex + (year | id)",
    ask("trt", "year", at = list(year = c(0, 2, 5)), scale = "response"), ask("trt", slope = "year")
  ),
  study(
    "lmm", "epil", "sqrt(y) ~ trt * factor(period) + log(base) + (1 | subject)",
    ask("trt", "period"), ask("period", "trt", adjust = "tukey")
  ),
  study(
    "glmm", "cbpp", "cbind(incidence, size - incidence) ~ factor(period) + (1 | herd)", family = "binomial", link = "logit",
    ask("period", scale = "response", adjust = "tukey"), ask("period", reference = 1, adjust = "dunnett")
  ),
  study(
    "glmm", "epil", "y ~ trt * period + log(base) + (1 | subject)", family = "poisson", link = "log",
    ask("trt", "period", at = list(period = c(1, 4)), scale = "response"), ask("trt", slope = "period")
  )
)
source <- paste("emmeans", packageVersion("emmeans"), "with lme4", packageVersion("lme4"))
write_json(list(source = source, studies = studies), "emmeans.json", auto_unbox = TRUE, digits = 10, na = "null")
