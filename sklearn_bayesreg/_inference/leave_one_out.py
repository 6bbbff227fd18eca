def tune_slopes(learner):
    learner.learn(learner.terms.learned)
