# Writes featurewise.json and marioni.csv: one model for each feature, by limma, edgeR and lmerTest. Run it from this folder.
suppressMessages({
  library(edgeR)
  library(lmerTest)
  library(jsonlite)
})

data(Marioni, package = "NOISeq")
counts <- as.matrix(mycounts[1:800, ])
samples <- data.frame(tissue = myfactors$Tissue, run = substr(colnames(counts), 1, 2))
write.csv(cbind(samples, t(counts)), "marioni.csv", row.names = FALSE)
bundled <- function(name) read.csv(file.path("../../datasets", paste0(name, ".csv.gz")))
khan <- bundled("khan")
row <- seq_len(83) - 1
khan <- transform(khan, subject = row %/% 4, time = row %% 4, batch = row %% 5, arm = factor((row %/% 4) %% 3))
first <- 1:25

moderated <- function(fit, coefficient, several = NULL) {
  fit <- eBayes(fit)
  answer <- list(
    prior = c(fit$s2.prior, fit$df.prior), estimate = fit$coefficients[first, coefficient],
    t = fit$t[first, coefficient], p = fit$p.value[first, coefficient],
    q = p.adjust(fit$p.value[, coefficient], "BH")[first]
  )
  if (!is.null(several)) answer$F <- topTable(fit, several, Inf, sort.by = "none")[first, c("F", "P.Value")]
  answer
}
genes <- t(khan[grep("^G", names(khan))])
design <- model.matrix(~ factor(Y) + time, khan)
holes <- genes
holes[(row(genes) + 3 * col(genes)) %% 11 == 0 & row(genes) %% 2 == 0] <- NA
factors <- calcNormFactors(counts)
counted <- counts[rowSums(counts) > 0, ]
voomed <- voom(counted, model.matrix(~ tissue + run, samples), lib.size = colSums(counts) * factors)

control <- lmerControl(optimizer = "bobyqa", optCtrl = list(rhoend = 1e-10, maxfun = 1e5))
mixed <- function(data, features, formula, coefficient, term) {
  rows <- lapply(features, function(feature) {
    table <- get(data)
    table$y <- table[[feature]]
    fit <- function(...) suppressMessages(do.call(lmer, list(as.formula(paste("y ~", formula)), table, ...)))
    model <- suppressWarnings(fit(control = control))
    # The search may stop where an intercept's variance is 0, since the sign of its correlation cannot change there.
    theta <- getME(model, "theta")
    if (length(theta) == 3 && theta[1] < 1e-4) {
      other <- fit(control = control, start = c(0.1, -theta[2], 0.01))
      if (REMLcrit(other) < REMLcrit(model) - 1e-6) model <- other
    }
    c(coef(summary(model))[coefficient, 1:3], unlist(anova(model)[term, c("F value", "DenDF")]), isSingular(model))
  })
  list(data = data, features = features, formula = formula, term = term, tests = unname(do.call(rbind, rows)))
}
labs <- c("bili", "chol", "albumin", "alk.phos", "ast", "platelet", "protime")
pbcseq <- transform(subset(bundled("pbcseq"), id <= 80), time = day / 365, stage = factor(stage))
pbcseq[labs] <- log(pbcseq[labs])
some <- sprintf("G%04d", 1:30)

write_json(list(
  source = paste(sapply(c("limma", "edgeR", "lmerTest"), function(p) paste(p, packageVersion(p))), collapse = ", "),
  limma = moderated(lmFit(genes, design), 2, 2:4),
  gaps = moderated(lmFit(holes, design), 2),
  weights = moderated(lmFit(genes, design, weights = 1 + row %% 3), 2),
  voom = c(moderated(lmFit(voomed), 2), list(factors = factors)),
  mixed = list(
    mixed("khan", some, "arm * time + (1 | subject)", "time", "arm:time"),
    mixed("khan", some, "arm + time + (time | subject)", "time", "arm"),
    mixed("khan", some, "arm + time + (1 | subject) + (1 | batch)", "time", "arm"),
    mixed("pbcseq", labs, "stage + trt * time + (1 | id)", "time", "stage"),
    mixed("pbcseq", labs, "stage + trt * time + (time | id)", "time", "stage")
  )
), "featurewise.json", digits = I(11), auto_unbox = TRUE)
