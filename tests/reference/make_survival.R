# Writes survival.json: Cox models by survival and coxme, and lasso paths by glmnet. Run it from this folder.
suppressMessages({
  library(coxme)
  library(glmnet)
  library(jsonlite)
})

for (name in c("lung", "veteran", "heart", "bladder2", "rats", "kidney")) {
  write.csv(get(name, "package:survival"), paste0(name, ".csv"), row.names = FALSE, na = "")
}
write.csv(cgd[c("id", "center", "treat", "age", "steroids", "tstart", "tstop", "status")], "cgd.csv", row.names = FALSE)
tables <- sapply(c("lung", "veteran", "heart", "bladder2", "rats", "kidney", "cgd"), function(name) {
  read.csv(paste0(name, ".csv"))
}, simplify = FALSE)
tables$pbc <- subset(read.csv("../../datasets/pbcseq.csv.gz"), day == 0)
tables$lung <- transform(tables$lung, months = ceiling(time / 30), w = 1 + age %% 3, sampling = age / 50)
tables$lung <- subset(tables$lung, !is.na(inst) & !is.na(ph.ecog))

exact <- coxph.control(eps = 1e-13, toler.chol = 1e-14, iter.max = 100)
ordinary <- function(data, formula, ties = "efron", weights = NULL, times = NULL) {
  table <- tables[[data]]
  arguments <- list(as.formula(formula), table, ties = ties, control = exact, model = TRUE)
  model <- do.call(coxph, c(arguments, if (!is.null(weights)) list(weights = table[[weights]])))
  answer <- list(
    data = data, formula = formula, ties = ties, weights = weights, params = unname(coef(model)),
    bse = unname(sqrt(diag(vcov(model)))), llf = model$loglik[2], aic = AIC(model), bic = BIC(model),
    concordance = unname(model$concordance["concordance"]), martingale = unname(head(resid(model), 20))
  )
  if (!identical(weights, "sampling")) {
    transforms <- c("km", "identity", "log", if (ncol(model$y) == 2 && is.null(weights)) "rank")
    answer$zph <- sapply(transforms, function(g) unname(cox.zph(model, g)$table[, "chisq"]), simplify = FALSE)
  }
  if (!is.null(times)) {
    answer$times <- times
    answer$curves <- lapply(c(1, 30, 60), function(row) {
      curve <- summary(survfit(model, table[row, ], conf.type = "log-log"), times)
      list(row = row - 1, survival = c(curve$surv), se = c(curve$std.err), lower = c(curve$lower))
    })
  }
  Filter(Negate(is.null), answer)
}

frailty <- function(data, formula, ties = "efron") {
  model <- coxme(as.formula(formula), tables[[data]], ties = ties, eps = 1e-12, optpar = list(
    method = "BFGS", control = list(reltol = 1e-13)
  ))
  # Among many levels, coxme's standard errors leave out part of the information. These keep all of it.
  fixed <- unname(unlist(VarCorr(model)))
  fixed <- if (length(fixed) > 1) list(fixed) else fixed
  dense <- coxme(as.formula(formula), tables[[data]], ties = ties, eps = 1e-12, vfixed = fixed, sparse = c(1e6, 0))
  variances <- unlist(lapply(VarCorr(model), function(each) if (is.matrix(each)) diag(each) else each))
  list(
    data = data, formula = formula, ties = ties, params = unname(fixef(model)),
    bse = unname(sqrt(diag(as.matrix(vcov(model))))), llf = unname(model$loglik["Integrated"]),
    exact_bse = unname(sqrt(diag(as.matrix(vcov(dense))))),
    variances = unname(sort(variances))
  )
}

# glmnet keeps a row that is censored at an event's time at risk by adding 2e-14, which times in days are too large for.
path <- function(data, response, columns, strata = NULL) {
  table <- tables[[data]]
  y <- eval(str2lang(response), table)
  if (!is.null(strata)) y <- stratifySurv(y, table[[strata]])
  X <- as.matrix(table[columns])
  top <- glmnet(X, y, family = "cox", nlambda = 3)$lambda[1]
  glmnet.control(epsnr = 1e-14, mxitnr = 1000)
  model <- glmnet(X, y, family = "cox", lambda = top * c(0.7, 0.3, 0.1, 0.02), thresh = 1e-20, maxit = 1e7)
  glmnet.control(factory = TRUE)
  formula <- paste(response, "~", paste(c(columns, if (!is.null(strata)) sprintf("strata(%s)", strata)), collapse = " + "))
  list(data = data, formula = formula, top = top, lambdas = model$lambda, params = unname(t(as.matrix(model$beta))))
}

answers <- list(
  source = paste(sapply(c("survival", "coxme", "glmnet"), function(p) paste(p, packageVersion(p))), collapse = ", "),
  ordinary = list(
    ordinary("pbc", "Surv(futime, status == 2) ~ age + sex + log(bili) + albumin + edema", times = c(500, 2000, 4000)),
    ordinary("lung", "Surv(time, status) ~ age + sex + ph.ecog"),
    ordinary("lung", "Surv(months, status) ~ age * sex + ph.ecog", times = c(3, 12, 24)),
    ordinary("lung", "Surv(months, status) ~ age + sex + ph.ecog", "breslow", times = c(3, 12, 24)),
    ordinary("lung", "Surv(months, status) ~ age + ph.ecog + strata(sex)", weights = "w", times = c(3, 12)),
    ordinary("lung", "Surv(months, status) ~ age + sex", "breslow", weights = "w"),
    ordinary("lung", "Surv(months, status) ~ age + sex", weights = "sampling"),
    ordinary("lung", "Surv(months, status) ~ sex + offset(age / 50) + cluster(inst)"),
    ordinary("veteran", "Surv(time, status) ~ celltype + karno + trt"),
    ordinary("veteran", "Surv(time, status) ~ karno + age + strata(celltype, trt)"),
    ordinary("heart", "Surv(start, stop, event) ~ age + year + surgery + transplant", times = c(30, 300)),
    ordinary("heart", "Surv(start, stop, event) ~ age + transplant + strata(surgery)", "breslow"),
    ordinary("bladder2", "Surv(start, stop, event) ~ rx + number + size + cluster(id)"),
    ordinary("bladder2", "Surv(start, stop, event) ~ rx + number + strata(enum) + cluster(id)", "breslow")
  ),
  frailty = list(
    frailty("lung", "Surv(time, status) ~ age + ph.ecog + (1 | inst)"),
    frailty("cgd", "Surv(tstart, tstop, status) ~ age + strata(treat) + (1 | center)", "breslow"),
    frailty("rats", "Surv(time, status) ~ rx + sex + (1 | litter)"),
    frailty("kidney", "Surv(time, status) ~ age + sex + (1 | id)"),
    frailty("cgd", "Surv(tstart, tstop, status) ~ treat + age + (1 | id)"),
    frailty("cgd", "Surv(tstart, tstop, status) ~ treat + steroids + (1 | center/id)"),
    frailty("bladder2", "Surv(start, stop, event) ~ rx + number + (1 | id)"),
    frailty("veteran", "Surv(time, status) ~ karno + trt + (1 | celltype)")
  ),
  lasso = list(
    path("pbc", "Surv(futime / 365, status == 2)", c("trt", "age", "ascites", "edema", "bili", "albumin", "ast", "stage")),
    path("lung", "Surv(months, status)", c("age", "ph.ecog", "inst"), "sex"),
    path("heart", "Surv(start, stop, event)", c("age", "year", "surgery", "transplant"))
  )
)
write_json(answers, "survival.json", digits = 12, auto_unbox = TRUE, pretty = FALSE)
