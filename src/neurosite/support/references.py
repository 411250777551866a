"""The works that a methods paragraph can cite, as in "(Haufe et al. 2014)"."""

import re

REFERENCES = (
    "Tzourio-Mazoyer et al. 2002. Automated anatomical labeling of activations in SPM using a "
    "macroscopic anatomical parcellation of the MNI MRI single-subject brain. NeuroImage "
    "15:273–289.",
    "Di Martino et al. 2014. The autism brain imaging data exchange: towards a large-scale "
    "evaluation of the intrinsic brain architecture in autism. Molecular Psychiatry 19:659–667.",
    "Han et al. (no date). Online at ewadirect.com/proceedings/ace/article/view/2624.",
    "Johnson et al. 2007. Adjusting batch effects in microarray expression data using empirical "
    "Bayes methods. Biostatistics 8:118–127.",
    "Nadeau and Bengio 2003. Inference for the generalization error. Machine Learning 52:239–281.",
    "Craddock et al. 2012. A whole brain fMRI atlas generated via spatially constrained spectral "
    "clustering. Human Brain Mapping 33:1914–1928.",
    "Craddock et al. 2013. The Neuro Bureau Preprocessing Initiative: open sharing of preprocessed "
    "neuroimaging data and derivatives. Neuroinformatics 2013, "
    "doi:10.3389/conf.fninf.2013.09.00041.",
    "Eslami et al. 2019. ASD-DiagNet: a hybrid learning approach for detection of autism spectrum"
    " disorder using fMRI data. Frontiers in Neuroinformatics 13:70.",
    "DeLong et al. 1988. Comparing the areas under two or more correlated receiver operating "
    "characteristic curves: a nonparametric approach. Biometrics 44:837–845.",
    "Li et al. 2018. Balancing covariates via propensity score weighting. Journal of the American "
    "Statistical Association 113:390–400.",
    "Holm 1979. A simple sequentially rejective multiple test procedure. Scandinavian Journal of "
    "Statistics 6:65–70.",
    "Breiman 2001. Random forests. Machine Learning 45:5–32.",
    "Heinsfeld et al. 2018. Identification of autism spectrum disorder using deep learning and "
    "the ABIDE dataset. NeuroImage: Clinical 17:16–23.",
    "Zhang et al. 2018. mixup: beyond empirical risk minimization. International Conference on "
    "Learning Representations.",
    "Lv et al. 2023. A multi-site anti-interference neural network for ASD classification. "
    "Algorithms 16:315.",
    "Abraham et al. 2014. Machine learning for neuroimaging with scikit-learn. Frontiers in "
    "Neuroinformatics 8:14.",
    "Haufe et al. 2014. On the interpretation of weight vectors of linear models in multivariate "
    "neuroimaging. NeuroImage 87:96–110.",
    "Phipson and Smyth 2010. Permutation p-values should never be zero: calculating exact "
    "p-values when permutations are randomly drawn. Statistical Applications in Genetics and "
    "Molecular Biology 9:39.",
    "Almuqhim and Saeed 2021. ASD-SAENet: a sparse autoencoder, and deep-neural network model for"
    " detecting autism spectrum disorder (ASD) using fMRI data. Frontiers in Computational "
    "Neuroscience 15:654315.",
    "Pedregosa et al. 2011. Scikit-learn: machine learning in Python. Journal of Machine Learning"
    " Research 12:2825–2830.",
    "Varoquaux et al. 2010. Detection of brain functional-connectivity difference in post-stroke "
    "patients using group-level covariance modeling. Medical Image Computing and "
    "Computer-Assisted Intervention.",
    "Freedman and Lane 1983. A nonstochastic interpretation of reported significance levels. "
    "Journal of Business and Economic Statistics 1:292–298.",
    "MacKinnon and White 1985. Some heteroskedasticity-consistent covariance matrix estimators "
    "with improved finite sample properties. Journal of Econometrics 29:305–325.",
    "Davidson and Flachaire 2008. The wild bootstrap, tamed at last. Journal of Econometrics "
    "146:162–169.",
    "Winkler et al. 2015. Multi-level block permutation. NeuroImage 123:253–268.",
    "Nichols and Holmes 2002. Nonparametric permutation tests for functional neuroimaging: a "
    "primer with examples. Human Brain Mapping 15:1–25.",
    "Benjamini and Hochberg 1995. Controlling the false discovery rate: a practical and powerful "
    "approach to multiple testing. Journal of the Royal Statistical Society B 57:289–300.",
    "Zalesky et al. 2010. Network-based statistic: identifying differences in brain networks. "
    "NeuroImage 53:1197–1207.",
    "Higgins et al. 2003. Measuring inconsistency in meta-analyses. BMJ 327:557–560.",
    "Parisot et al. 2018. Disease prediction using graph convolutional networks: application to "
    "autism spectrum disorder and Alzheimer's disease. Medical Image Analysis 48:117–130.",
    "Wang, Li and Hu 2021. Graph convolutional network for fMRI analysis based on connectivity "
    "neighborhood. Network Neuroscience 5:83–95.",
    "Liu et al. 2020. Attentional connectivity-based prediction of autism using heterogeneous "
    "rs-fMRI data from CC200 atlas. Experimental Neurobiology 29:27–37.",
    "Zhang et al. 2022. Detection of autism spectrum disorder using fMRI functional connectivity "
    "with feature selection and deep learning. Cognitive Computation, "
    "doi:10.1007/s12559-021-09981-z.",
    "Wang et al. 2021. Autistic spectrum disorder detection and structural biomarker "
    "identification using self-attention model and individual-level morphological covariance "
    "brain networks. Frontiers in Neuroscience 15:756868.",
    "Kan et al. 2022. Brain network transformer. Advances in Neural Information Processing "
    "Systems 35.",
    "Kawahara et al. 2017. BrainNetCNN: convolutional neural networks for brain networks; towards "
    "predicting neurodevelopment. NeuroImage 146:1038–1049.",
    "Shen et al. 2017. Using connectome-based predictive modeling to predict individual behavior "
    "from brain connectivity. Nature Protocols 12:506–518.",
    "Kunda et al. 2023. Improving multi-site autism classification via site-dependence "
    "minimization and second-order functional connectivity. IEEE Transactions on Medical Imaging "
    "42:55–65.",
    "van der Maaten and Hinton 2008. Visualizing data using t-SNE. Journal of Machine Learning "
    "Research 9:2579–2605.",
)
CITATION_PATTERN = re.compile(r".*?(?: \d{4}|(?= \(no date))")


def find_cited_references(text: str) -> list[str]:
    """Return the full entry of each work that `text` cites, in alphabetical order."""
    cited = (entry for entry in REFERENCES if CITATION_PATTERN.findall(entry)[0] in text)
    return sorted(cited, key=str.casefold)
