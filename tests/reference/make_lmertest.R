# Writes lmertest.json: tests of terms, comparisons of models, and summaries of variances. Run it from this folder.
suppressMessages({
  library(lmerTest)
  library(jsonlite)
})

write.csv(lme4::cake, "cake.csv", row.names = FALSE)
write.csv(lme4::sleepstudy, "sleepstudy.csv", row.names = FALSE)
bundled <- function(name) read.csv(file.path("../../datasets", paste0(name, ".csv.gz")))
tables <- list(epil = bundled("epil"), pbcseq = subset(bundled("pbcseq"), id <= 60))
for (name in c("cake", "sleepstudy", "Pastes", "Penicillin", "cbpp", "grouseticks")) {
  tables[[name]] <- read.csv(paste0(name, ".csv"))
}
tables$pbcseq <- transform(tables$pbcseq, year = day / 365, period = day %/% 730, cohort = id %/% 8)
tables$uneven <- tables$cake[seq_len(270) %% 7 != 0 & seq_len(270) %% 11 != 0, ]
tables$holes <- subset(tables$uneven, !(recipe == "A" & temp == 175) & !(recipe == "B" & temp == 205))

control <- lmerControl(optimizer = "bobyqa", optCtrl = list(rhoend = 1e-10, maxfun = 1e5))
precise <- glmerControl(optimizer = "bobyqa", tolPwrss = 1e-13, optCtrl = list(rhoend = 1e-9), check.conv.grad = "ignore")
fit <- function(data, formula, family = "gaussian", ...) {
  arguments <- list(as.formula(formula), tables[[data]], ...)
  if (family != "gaussian") {
    return(do.call(lme4::glmer, c(arguments, family = family, control = list(precise))))
  }
  suppressMessages(do.call(lmer, c(arguments, control = list(control))))
}

tests <- function(data, formula) {
  model <- fit(data, formula)
  methods <- lapply(c(satterthwaite = "Satterthwaite", `kenward-roger` = "Kenward-Roger"), function(ddf) {
    coefficients <- coef(summary(model, ddf = ddf))
    terms <- suppressMessages(anova(model, ddf = ddf))
    list(bse = unname(coefficients[, 2]), df = unname(coefficients[, 3]), terms = unname(as.matrix(terms[, c(5, 3, 4, 6)])))
  })
  c(list(data = data, formula = formula), methods)
}

comparison <- function(data, smaller, larger, family = "gaussian", refit = TRUE) {
  table <- anova(fit(data, smaller, family), fit(data, larger, family), refit = refit)
  list(
    data = data, smaller = smaller, larger = larger, family = family,
    statistic = table$Chisq[2], df = table$Df[2], pvalue = table$`Pr(>Chisq)`[2]
  )
}

intervals <- function(data, formula, family = "gaussian") {
  model <- if (family == "gaussian") fit(data, formula, REML = FALSE) else fit(data, formula, family)
  profiled <- suppressWarnings(profile(model, "theta_", signames = FALSE, delta = 0.1, devtol = 1e-6))
  limits <- suppressWarnings(confint(profiled))
  list(data = data, formula = formula, family = family, names = rownames(limits), limits = unname(limits))
}

shares <- function(data, formula, family = "gaussian") {
  model <- fit(data, formula, family)
  r2 <- performance::r2_nakagawa(model)
  list(
    data = data, formula = formula, family = family, icc = performance::icc(model)$ICC_adjusted,
    r2 = unname(c(r2$R2_marginal, r2$R2_conditional))
  )
}

packages <- c("lme4", "lmerTest", "pbkrtest", "performance")
answers <- list(
  source = paste(sapply(packages, function(name) paste(name, packageVersion(name))), collapse = ", "),
  tests = list(
    split_plot = tests("uneven", "angle ~ recipe * factor(temp) + (1 | recipe:replicate)"),
    empty_cells = tests("holes", "angle ~ recipe * factor(temp) + (1 | recipe:replicate)"),
    nested = tests("uneven", "angle ~ recipe * temp + (1 | replicate) + (1 | recipe:replicate)"),
    slopes = tests("pbcseq", "log(bili) ~ factor(stage) * year + sex * factor(trt) + (year | id)"),
    three_way = tests("pbcseq", "albumin ~ factor(trt) * factor(edema) * factor(stage > 3) + age + (year || id)"),
    three_way_empty = tests("pbcseq", "albumin ~ sex * factor(trt) * factor(stage) + (1 | id)"),
    crossed = tests("pbcseq", "log(ast) ~ factor(edema) * sex + year + (year | id) + (1 | period) + (1 | cohort)"),
    counts = tests("epil", "log(y + 1) ~ trt * factor(period) + lbase + (1 | subject)"),
    ticks = tests("grouseticks", "log(TICKS + 1) ~ factor(YEAR) * cHEIGHT + (1 | BROOD) + (1 | LOCATION)"),
    plates = tests("Penicillin", "diameter ~ I(plate < 'f') + (1 | plate) + (1 | sample)")
  ),
  comparisons = list(
    fixed = comparison("uneven", "angle ~ temp + (1 | replicate)", "angle ~ recipe + factor(temp) + (1 | replicate)"),
    slope = comparison("sleepstudy", "Reaction ~ Days + (1 | Subject)", "Reaction ~ Days + (Days | Subject)", refit = FALSE),
    correlation = comparison("sleepstudy", "Reaction ~ Days + (Days || Subject)", "Reaction ~ Days + (Days | Subject)", refit = FALSE),
    both = comparison("sleepstudy", "Reaction ~ 1 + (1 | Subject)", "Reaction ~ Days + (Days | Subject)"),
    batch = comparison("Pastes", "strength ~ 1 + (1 | sample)", "strength ~ 1 + (1 | batch / cask)", refit = FALSE),
    herds = comparison(
      "cbpp", "cbind(incidence, size - incidence) ~ 1 + (1 | herd)",
      "cbind(incidence, size - incidence) ~ factor(period) + (1 | herd)", "binomial"
    )
  ),
  without_batch = ranova(lmer(strength ~ cask + (1 | batch), tables$Pastes))$LRT[2],
  shares = list(
    slopes = shares("sleepstudy", "Reaction ~ Days + (Days | Subject)"),
    nested = shares("uneven", "angle ~ recipe * temp + (1 | replicate) + (1 | recipe:replicate)"),
    binary = shares("pbcseq", "I(albumin < 3.5) ~ year + (1 | id)", "binomial")
  ),
  intervals = list(
    slopes = intervals("sleepstudy", "Reaction ~ Days + (Days | Subject)"),
    nested = intervals("Pastes", "strength ~ 1 + (1 | batch) + (1 | sample)"),
    crossed = intervals("Penicillin", "diameter ~ 1 + (1 | plate) + (1 | sample)"),
    herds = intervals("cbpp", "cbind(incidence, size - incidence) ~ factor(period) + (1 | herd)", "binomial")
  )
)
write_json(answers, "lmertest.json", digits = I(8), auto_unbox = TRUE)
