# Writes mmrm.json. Run it from this folder, with the R packages mmrm, emmeans, nlme and jsonlite.
suppressMessages({library(mmrm); library(emmeans); library(nlme); library(jsonlite)})

bundled <- function(name) read.csv(sprintf("../../datasets/%s.csv.gz", name), stringsAsFactors = TRUE)
tables <- list(
  fev_data = read.csv("fev_data.csv", stringsAsFactors = TRUE),
  btheb = transform(bundled("btheb"), visit = factor(month), patient = factor(patient), treatment = relevel(treatment, "TAU")),
  epil = transform(bundled("epil"), visit = factor(period), subject = factor(subject)),
  pbcseq = transform(bundled("pbcseq"), years = day / 365.25, id = factor(id)),
  Orthodont = transform(read.csv("Orthodont.csv", stringsAsFactors = TRUE), visit = factor(age)),
  ChickWeight = transform(read.csv("ChickWeight.csv"), visit = factor(Time), Chick = factor(Chick), Diet = factor(Diet))
)

by_mmrm <- function(data, formula, reml = TRUE, weights = NULL, means = NULL) {
  table <- tables[[data]]
  # The default optimizer stops too early for a comparison to 0.1%.
  fit_by <- function(...) {
    mmrm(as.formula(formula), table, weights = if (!is.null(weights)) table[[weights]], reml = reml,
         control = mmrm_control(optimizer = c("nlminb", "BFGS", "L-BFGS-B"), ...))
  }
  fit <- fit_by()
  tests <- function(fit) setNames(as.data.frame(unname(summary(fit)$coefficients[, 1:3])), c("estimate", "se", "df"))
  covariance <- VarCorr(fit)
  answer <- list(data = data, formula = formula, reml = reml, weights = weights, llf = as.numeric(logLik(fit)),
                 satterthwaite = tests(fit), covariance = if (is.list(covariance)) unname(covariance) else list(covariance))
  if (reml) answer$kenward_roger <- tests(fit_by(method = "Kenward-Roger", vcov = "Kenward-Roger-Linear"))
  if (!is.null(means)) {
    grid <- emmeans(fit, means[1], by = means[2])
    columns <- function(x, first) setNames(as.data.frame(summary(x))[c(first, "SE", "df")], c("estimate", "se", "df"))
    answer$means <- list(of = means[1], by = means[2], table = columns(grid, "emmean"), contrasts = columns(pairs(grid), "estimate"))
  }
  answer
}

by_lme <- function(data, formula, fixed, random, correlation, weights = NULL) {
  control <- lmeControl(msMaxIter = 1000, msMaxEval = 5000, niterEM = 100, apVar = TRUE)
  fit <- lme(fixed, tables[[data]], random, correlation, weights, control = control, na.action = na.omit)
  list(data = data, formula = formula, llf = as.numeric(logLik(fit)), estimate = unname(fixef(fit)),
       se = unname(sqrt(diag(vcov(fit)))))
}

fev <- "FEV1 ~ RACE + SEX + ARMCD * AVISIT + "
structures <- c("us", "cs", "csh", "ar1", "ar1h", "toep", "toeph", "ad", "adh")
btheb <- "bdi ~ baseline + drug + treatment * visit + "
mmrm_fits <- c(
  lapply(structures, function(name) by_mmrm("btheb", sprintf("%s%s(visit | patient)", btheb, name))),
  list(
    by_mmrm("btheb", paste0(btheb, "us(visit | treatment / patient)"), means = c("treatment", "visit")),
    by_mmrm("fev_data", paste0(fev, "us(AVISIT | USUBJID)"), means = c("ARMCD", "AVISIT")),
    by_mmrm("fev_data", paste0(fev, "us(AVISIT | USUBJID)"), reml = FALSE),
    by_mmrm("fev_data", paste0(fev, "toeph(AVISIT | USUBJID)"), weights = "WEIGHT"),
    by_mmrm("btheb", paste0(btheb, "sp_exp(month | treatment / patient)")),
    by_mmrm("epil", "sqrt(y) ~ lbase + trt * visit + us(visit | subject)"),
    by_mmrm("pbcseq", "albumin ~ trt * years + sp_exp(years | id)"),
    by_mmrm("Orthodont", "distance ~ Sex * age + us(visit | Subject)"),
    by_mmrm("Orthodont", "distance ~ Sex * age + ar1(visit | Sex / Subject)", reml = FALSE),
    by_mmrm("ChickWeight", "weight ~ Diet * Time + adh(visit | Chick)")
  )
)
tables$epil$order <- tables$epil$period
tables$btheb$order <- as.integer(tables$btheb$visit)
lme_fits <- list(
  by_lme("btheb", "bdi ~ baseline + month + (1 | patient) + ar1(visit | patient)", bdi ~ baseline + month,
         ~ 1 | patient, corAR1(form = ~ order | patient)),
  by_lme("epil", "sqrt(y) ~ trt + period + (1 | subject) + ar1h(visit | subject)", sqrt(y) ~ trt + period,
         ~ 1 | subject, corAR1(form = ~ order | subject), varIdent(form = ~ 1 | visit)),
  by_lme("pbcseq", "log(bili) ~ trt * years + (years | id) + sp_exp(years | id)", log(bili) ~ trt * years,
         ~ years | id, corCAR1(form = ~ years | id)),
  by_lme("ChickWeight", "log(weight) ~ Time + (1 | Diet) + sp_exp(Time | Chick)", log(weight) ~ Time,
         ~ 1 | Diet, corCAR1(form = ~ Time | Diet / Chick))
)
serial <- gls(distance ~ Sex * age, tables$Orthodont, corAR1(form = ~ 1 | Subject))
limits <- intervals(serial)
versions <- sapply(c("mmrm", "emmeans", "nlme"), function(name) paste(name, packageVersion(name)))
write_json(
  list(source = paste(versions, collapse = ", "), mmrm = mmrm_fits, lme = lme_fits,
       intervals = list(sd = unname(limits$sigma), correlation = c(limits$corStruct))),
  "mmrm.json", auto_unbox = TRUE, digits = 10, dataframe = "columns", null = "null"
)
