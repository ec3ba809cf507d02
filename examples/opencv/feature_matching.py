"""Draw the best ORB matches between two photos: python feature_matching.py A B OUTPUT.png"""

import sys

from tiepoint.compat import cv2


def match_features(img1, img2):
    orb = cv2.ORB_create(nfeatures=5000)
    kp1, des1 = orb.detectAndCompute(img1, None)
    kp2, des2 = orb.detectAndCompute(img2, None)

    bf = cv2.BFMatcher(cv2.NORM_HAMMING, crossCheck=True)
    matches = sorted(bf.match(des1, des2), key=lambda m: m.distance)
    return kp1, kp2, matches


if __name__ == "__main__":
    img1 = cv2.imread(sys.argv[1])
    img2 = cv2.imread(sys.argv[2])
    kp1, kp2, matches = match_features(img1, img2)
    print(f"{len(kp1)} and {len(kp2)} keypoints, {len(matches)} matches")

    flags = cv2.DrawMatchesFlags_NOT_DRAW_SINGLE_POINTS
    cv2.imwrite(sys.argv[3], cv2.drawMatches(img1, kp1, img2, kp2, matches[:50], None, flags=flags))
