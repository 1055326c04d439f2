(** The deterministic core of the regret bound of UCB-MS (Ortner, Pirotta, Lazaric, Fruit and
    Maillard, "Regret Bounds for Learning State Representations in Reinforcement Learning"), with
    the threshold Γ of Optimism.v and a known diameter.

    [follows] says what the algorithm does, and [fortunate] what the concentration inequalities
    would give with high probability. Numbers are rational, so a square root appears as any number
    whose square is on the right side of it. *)

From AbselVerify Require Export Optimism.

Definition number (n : nat) : Q := inject_Z (Z.of_nat n).

Lemma number_plus a b : number (a + b) == number a + number b.
Proof. unfold number. now rewrite Nat2Z.inj_add, inject_Z_plus. Qed.

Lemma number_times a b : number (a * b) == number a * number b.
Proof. unfold number. now rewrite Nat2Z.inj_mul, inject_Z_mult. Qed.

Lemma number_succ a : number (S a) == 1 + number a.
Proof. apply (number_plus 1). Qed.

Lemma number_le a b : (a <= b)%nat -> number a <= number b.
Proof. intros. unfold number. rewrite <- Zle_Qle. lia. Qed.

Lemma number_nonnegative a : 0 <= number a.
Proof. apply (number_le 0). lia. Qed.

Lemma sum_affine {T} (xs : list T) a b c f g h :
  (forall x, In x xs -> h x == a * f x + b * g x + c) ->
  sum xs h == a * sum xs f + b * sum xs g + c * number (length xs).
Proof.
  induction xs as [|x xs IH]; cbn [sum length In]; intros Hh; [change (number 0) with 0; lra|].
  rewrite number_succ, IH, (Hh x) by auto. lra.
Qed.

Lemma sum_constant {T} (xs : list T) c : sum xs (fun _ => c) == c * number (length xs).
Proof. rewrite (sum_affine xs 0 0 c (fun _ => 0) (fun _ => 0)); intros; lra. Qed.

Lemma sum_below {T} (xs : list T) a b c f g h :
  (forall x, In x xs -> h x <= a * f x + b * g x + c) ->
  sum xs h <= a * sum xs f + b * sum xs g + c * number (length xs).
Proof. intros Hh%sum_le. now rewrite <- (sum_affine xs a b c f g _ (fun _ _ => Qeq_refl _)). Qed.

Lemma sum_at m k f : (k < m)%nat ->
  sum (seq 0 m) (fun c => if Nat.eq_dec k c then f c else 0) == f k.
Proof.
  enough (Hall : forall from, sum (seq from m) (fun c => if Nat.eq_dec k c then f c else 0)
    == if le_dec from k then if lt_dec k (from + m) then f k else 0 else 0).
  { intros. rewrite Hall. destruct le_dec; try destruct lt_dec; lia || lra. }
  induction m as [|m IH]; intros from; cbn [seq sum]; rewrite ?IH;
    repeat destruct le_dec; repeat destruct lt_dec; try destruct Nat.eq_dec; subst; lia || lra.
Qed.

Lemma below_root x y : x * x <= y * y -> 0 <= y -> x <= y.
Proof. intros. destruct (Qlt_le_dec y x); nra. Qed.

Lemma cauchy_schwarz {T} (xs : list T) x a b :
  (forall t, In t xs -> 0 <= a t /\ 0 <= b t /\ x t * x t <= a t * b t) ->
  0 <= sum xs a /\ 0 <= sum xs b /\ sum xs x * sum xs x <= sum xs a * sum xs b.
Proof.
  induction xs as [|t xs IH]; cbn [sum In]; intros Hall; [lra|].
  destruct IH as (Ha & Hb & Hx), (Hall t) as (Ha' & Hb' & Hx'); auto. do 2 (split; [lra|]).
  revert Ha Hb Hx Ha' Hb' Hx'. generalize (sum xs a) (sum xs b) (sum xs x) (a t) (b t) (x t). clear.
  intros a b x a' b' x' **. enough (2 * x * x' <= a * b' + a' * b) by lra.
  apply below_root; [|nra]. assert (0 <= x * x /\ 0 <= x' * x') as [] by nra.
  assert ((x * x) * (x' * x') <= (a * b) * (a' * b'))
    by (generalize dependent (x * x); generalize dependent (x' * x');
        generalize (a * b) (a' * b'); intros; nra).
  assert (0 <= (a * b' - a' * b) * (a * b' - a' * b))
    by (generalize (a * b' - a' * b); intros; nra).
  lra.
Qed.

(** How often a count can have doubled. *)
Definition doublings (n : nat) := Nat.log2 (2 * n).

Lemma doubling_counts n more : (1 <= more /\ n <= more -> doublings n < doublings (more + n))%nat.
Proof.
  intros []. unfold doublings. destruct n; [apply Nat.log2_pos; lia|].
  unfold lt. rewrite <- Nat.log2_double by lia. apply Nat.log2_le_mono. lia.
Qed.

Lemma doublings_are_few n j : (doublings n * 2 ^ j <= j * 2 ^ j + n)%nat.
Proof.
  unfold doublings. destruct (Nat.eq_dec n 0) as [->|]; [cbn; lia|]. rewrite Nat.log2_double by lia.
  destruct (le_lt_dec j (Nat.log2 n)) as [(e & He & _)%Nat.le_exists_sub|]; [|nia].
  destruct (Nat.log2_spec n) as [Hn _]; [lia|]. rewrite He, Nat.pow_add_r in *.
  pose proof (Nat.pow_gt_lin_r 2 e). nia.
Qed.

Section Run.
Context {X A : Type} (states : list X) (M : table X A).

(** There are [models] models, of which the one numbered [truth] is a bisimulation with table [M].
    Steps are counted in [cells] cells: the states and actions of each model in turn or, if the
    models are nested, those of the finest. That is the effective size times the actions. *)
Variables (models truth cells : nat) (D : Q).

(** [width] stands for sqrt (14 log (2 S A T / δ)) + D sqrt (14 S log (2 A T / δ)), and [spread] for
    log (4 T³ / δ) / 2. *)
Variables (width spread : Q).

(** [seen] is the state of the bisimulation, whichever model is played. *)
Record step := { seen : X; cell : nat; paid : Q; error : Q }.

(** Lists have the latest first. [weight] is 1 / sqrt of the count behind a cell's radii, and
    [noise] is that of Γ, by the number of steps. [sets] and [its_plan] are those of the
    bisimulation. *)
Record episode := {
  played : nat; promises : nat -> Q; steps : list step; entered : X;
  weight : nat -> Q; noise : nat -> Q; sets : confidence X A; its_plan : plan X A }.

Definition shortfall e (so_far : list step) :=
  sum so_far (fun st => promises e (played e) - paid st).
Definition threshold e so_far := Gamma D (sum so_far error) (noise e (length so_far)).
Definition broken e := Qle_bool (threshold e (steps e)) (shortfall e (steps e)).

Definition eliminated (run : list episode) := map played (filter broken run).
Definition in_play past model := (model < models)%nat /\ ~ In model (eliminated past).

Definition all_steps (run : list episode) := flat_map steps run.
Definition visits (some : list step) c := count_occ Nat.eq_dec (map cell some) c.

Record obeys (past : list episode) e := {
  chooses : in_play past (played e) /\ promises e (played e) <= 1 /\
    forall model, in_play past model -> promises e model <= promises e (played e);
  plans : is_plan states (sets e) (its_plan e) /\ promises e truth == promise (its_plan e);
  counts_errors : played e = truth -> forall st, In st (steps e) ->
    error st == step_error (sets e) D (seen st) (action (its_plan e) (seen st));
  stops_in_time : tl (steps e) = [] \/ shortfall e (tl (steps e)) < threshold e (tl (steps e));
  each_step : forall st, In st (steps e) -> (cell st < cells)%nat /\ 0 <= paid st /\
    0 <= error st <= width * weight e (cell st) /\ precision (its_plan e) <= weight e (cell st);
  weights : forall c, weight e c * weight e c * number (visits (all_steps past) c) <= 1 /\
    weight e c * weight e c * number (visits (steps e) c) <= 1;
  noises : let n := length (steps e) in
    0 <= noise e (pred n) <= noise e n /\ noise e n * noise e n <= spread * number n }.

Definition doubled past e := exists c, (c < cells)%nat /\
  (1 <= visits (steps e) c /\ visits (all_steps past) c <= visits (steps e) c)%nat.

(** An episode ends only when its promise is broken, or a count has doubled. The latest may go
    on. *)
Fixpoint follows (run : list episode) :=
  match run with
  | [] => True
  | e :: past => follows past /\ obeys past e /\
      match past with [] => True | e' :: past' => broken e' = true \/ doubled past' e' end
  end.

Definition fortunate e := contains states (sets e) M /\ (played e = truth ->
  luck states M (its_plan e) (entered e) (map (fun st => (seen st, paid st)) (steps e))
  < (D + 1) * noise e (length (steps e))).

Definition regret rho run := sum run (fun e => sum (steps e) (fun st => rho - paid st)).

Record premises (run : list episode) := {
  all_listed : forall s, In s states;
  diameter_known : diameter_at_most states M D;
  signs : (truth < models)%nat /\ 0 <= D /\ 0 <= width /\ 0 <= spread;
  algorithm : follows run;
  concentration : forall e, In e run -> fortunate e }.

Lemma premises_before e past : premises (e :: past) -> premises past /\ obeys past e /\ fortunate e.
Proof. intros [? ? ? (? & ? & _) ?]. split; [split|]; auto with datatypes. Qed.

(** The bisimulation is never eliminated, and no other model twice. *)
Theorem never_eliminated run : premises run ->
  NoDup (truth :: eliminated run) /\ forall model, In model (eliminated run) ->
    (model < models)%nat.
Proof.
  induction run as [|e past IH]; intros Hrun; [now repeat constructor|].
  destruct (premises_before _ _ Hrun)
    as ([[Hin Hothers]%NoDup_cons_iff Hfew]%IH & He & Hsets & Hluck).
  unfold eliminated in *. cbn [filter].
  destruct (broken e) eqn:Hbroken; [|now split; [constructor|]].
  destruct (chooses _ _ He) as [[] _], (plans _ _ He) as [Hplan Hpromise].
  split; [|intros model [<-|]; auto]. repeat constructor; try easy. intros [Htruth|]; [|easy].
  apply Qle_bool_iff, Qle_not_lt in Hbroken. apply Hbroken.
  generalize (shortfall_below_Gamma _ _ _ _ (all_listed _ Hrun) Hsets (diameter_known _ Hrun) _
    _ _ _
                Hplan (Hluck Htruth)).
  pose proof (counts_errors _ _ He Htruth) as Herrors. unfold threshold, shortfall, Gamma.
  rewrite Htruth. generalize (noise e (length (steps e))). intros n. clear - Herrors Hpromise.
  set (own := map _ _).
  enough (sum own (fun st => promise (its_plan e) - snd st)
          == sum (steps e) (fun st => promises e truth - paid st) /\
          sum own (fun st => step_error (sets e) D (fst st) (action (its_plan e) (fst st)))
          == sum (steps e) error) by lra.
  unfold own. clear own.
  induction (steps e) as [|st rest IH]; cbn [map sum fst snd In] in *; [easy|].
  rewrite (Herrors st) by auto. destruct IH; auto. lra.
Qed.

Lemma by_cell f some : (forall st, In st some -> (cell st < cells)%nat) ->
  sum (seq 0 cells) (fun c => f c * number (visits some c)) == sum some (fun st => f (cell st)).
Proof.
  induction some as [|st rest IH]; cbn [sum In]; intros Hcells.
  - rewrite (sum_affine _ 0 0 0 f f); [lra|]. intros. change (number _) with 0. lra.
  - rewrite <- IH, <- (sum_at cells (cell st) f) by auto.
    rewrite (sum_affine _ 1 1 0 (fun c => if Nat.eq_dec (cell st) c then f c else 0)
               (fun c => f c * number (visits rest c))); [lra|]. intros c _.
    unfold visits. cbn [map count_occ]. destruct Nat.eq_dec; rewrite ?number_succ; lra.
Qed.

Lemma visits_add e past c :
  visits (all_steps (e :: past)) c = (visits (steps e) c + visits (all_steps past) c)%nat.
Proof. unfold visits. cbn [all_steps flat_map]. now rewrite map_app, count_occ_app. Qed.

Lemma visits_total run : follows run ->
  sum (seq 0 cells) (fun c => number (visits (all_steps run) c)) == number (length (all_steps run)).
Proof.
  intros Hrun. transitivity (sum (seq 0 cells) (fun c => 1 * number (visits (all_steps run) c))).
  { erewrite (sum_affine _ 1 0 0 (fun c => 1 * number (visits (all_steps run) c)) number);
      intros; lra. }
  rewrite by_cell; [rewrite sum_constant; lra|].
  induction run as [|e past IH]; [easy|]. destruct Hrun as (Hpast & He & _).
  intros st [Hst|]%in_app_or; [now apply (each_step _ _ He) | auto].
Qed.

Lemma ended_episodes past : forall e, follows (e :: past) ->
  number (length past) <= number (length (eliminated past))
    + sum (seq 0 cells) (fun c => number (doublings (visits (all_steps past) c))).
Proof.
  induction past as [|e past IH]; intros latest (Hpast & _ & Hended).
  { rewrite (sum_affine _ 0 0 0 number number); [cbn [eliminated filter map length]; lra|].
    intros. change (number (doublings _)) with 0. lra. }
  specialize (IH e Hpast). set (before := fun c => number (doublings _)) in IH.
  set (after := fun c => number (doublings _)).
  assert (Hgrows : forall c, before c <= after c).
  { intros c. apply number_le, Nat.log2_le_mono. rewrite visits_add. lia. }
  pose proof (sum_le (seq 0 cells) _ _ (fun c _ => Hgrows c)). unfold eliminated in *. cbn [filter].
  destruct (broken e); cbn [map length]; rewrite !number_succ; [lra|].
  destruct Hended as [|(c & Hc & Hdoubled%doubling_counts%number_le)]; [easy|].
  rewrite <- visits_add, number_succ in Hdoubled. pose proof (sum_at _ _ (fun _ => 1) Hc) as Hone.
  lapply (sum_below (seq 0 cells) 1 (-1) 0 after (fun k => if Nat.eq_dec c k then 1 else 0) before);
    [cbn beta in Hone; lra|].
  intros k _. specialize (Hgrows k). destruct Nat.eq_dec as [<-|]; unfold before, after in *; lra.
Qed.

(** With j = ⌈log₂ (T / cells)⌉ or 0, this is at most models + cells log₂ (8 T / cells). *)
Theorem episode_count run j : premises run -> (length (all_steps run) <= cells * 2 ^ j)%nat ->
  number (length run) <= number (models + cells * (j + 1)).
Proof.
  destruct run as [|e past]; intros Hrun Hsteps; [apply number_nonnegative|].
  destruct (premises_before _ _ Hrun) as [Hpast _], (never_eliminated _ Hpast) as [Hdistinct Hfew].
  apply (NoDup_incl_length (l' := seq 0 models)), number_le in Hdistinct.
  2: { intros model Hin. apply in_seq. destruct (signs _ Hrun), Hin as [|?%Hfew]; lia. }
  pose proof (ended_episodes _ _ (algorithm _ Hrun)) as Hended. set (total := sum _ _) in Hended.
  rewrite seq_length in Hdistinct. cbn [length] in *. rewrite number_succ in *.
  rewrite number_plus, number_times, number_plus. change (number 1) with 1.
  enough (total <= number cells * (number j + 1)) by lra.
  assert (Hpower : 1 <= number (2 ^ j))
    by (apply (number_le 1); pose proof (Nat.pow_nonzero 2 j); lia).
  assert (Hshort : number (length (all_steps past)) <= number cells * number (2 ^ j)).
  { rewrite <- number_times. apply number_le. cbn [all_steps flat_map] in Hsteps.
    rewrite app_length in Hsteps. unfold all_steps. lia. }
  rewrite <- (visits_total _ (algorithm _ Hpast)) in Hshort.
  lapply (sum_below (seq 0 cells) (- number (2 ^ j)) 1 (number j * number (2 ^ j))
    (fun c => number (doublings (visits (all_steps past) c)))
    (fun c => number (visits (all_steps past) c)) (fun _ => 0)).
  - rewrite sum_constant, seq_length.
    fold total. intros. apply (Qmult_le_r _ _ (number (2 ^ j))); lra.
  - intros c _. pose proof (number_le _ _ (doublings_are_few (visits (all_steps past) c) j)) as Hc.
    rewrite number_plus, !number_times in Hc. lra.
Qed.

Definition weighed e := sum (steps e) (fun st => weight e (cell st)).

(** [kappa] is any number from 1 + √2 on. *)
Lemma weights_add_up run kappa : follows run -> 0 <= kappa -> 2 * kappa + 1 <= kappa * kappa ->
  sum run weighed * sum run weighed <= kappa * kappa * number cells * number (length (all_steps
    run)).
Proof.
  intros Hrun Hkappa Hlarge.
  set (x run c := sum run (fun e => weight e c * number (visits (steps e) c))).
  assert (Hcells : sum run weighed == sum (seq 0 cells) (x run) /\
    forall c, x run c * x run c <= kappa * kappa * number (visits (all_steps run) c)).
  { induction run as [|e past IH].
    { split; [rewrite (sum_affine (seq _ _) 0 0 0 number number)|]; intros; unfold x; cbn [sum];
        try change (number (visits _ _)) with 0; lra. }
    destruct Hrun as ([Hsum Hsquares]%IH & He & _). clear IH. split.
    - rewrite (sum_affine (seq _ _) 1 1 0 (fun c => weight e c * number (visits (steps e) c))
        (x past)),
        by_cell by (apply (each_step _ _ He) || (intros; unfold x; cbn [sum]; lra)).
      cbn [sum]. unfold weighed at 1. lra.
    - intros c. rewrite visits_add, number_plus. unfold x. cbn [sum]. fold (x past c).
      generalize (Hsquares c) (weights _ _ He c) (number_nonnegative (visits (steps e) c)).
      generalize (x past c) (weight e c) (number (visits (steps e) c)).
      generalize (number (visits (all_steps past) c)). clear - Hkappa Hlarge.
      intros N y w n Hy [HN Hn] Hpositive. assert (0 <= w * w /\ 0 <= kappa * kappa) as [] by nra.
      assert (Hyw : y * w <= kappa).
      { apply below_root; [|easy].
        assert (0 <= w * w * (kappa * kappa * N - y * y) /\
        0 <= kappa * kappa * (1 - w * w * N)) as []
          by (split; apply Qmult_le_0_compat; lra). lra. }
      assert (0 <= n * (kappa * kappa - 2 * (y * w) - w * w * n)) by (apply Qmult_le_0_compat; lra).
      lra. }
  destruct Hcells as [-> Hsquares].
  destruct (cauchy_schwarz (seq 0 cells) (x run) (fun _ => kappa * kappa)
              (fun c => number (visits (all_steps run) c))) as (_ & _ & Hall).
  { intros c _. repeat split; [lra | apply number_nonnegative | apply Hsquares]. }
  rewrite (visits_total _ Hrun), sum_constant, seq_length in Hall. lra.
Qed.

(** An episode on any model falls short by at most Γ + 1, and its promise was high enough. *)
Lemma episode_regret e past rho : premises (e :: past) -> gains states M rho ->
  sum (steps e) (fun st => rho - paid st)
  <= (width + 1) * weighed e + (D + 1) * noise e (length (steps e)) + (D + 1).
Proof.
  intros Hrun Hrho. destruct (premises_before _ _ Hrun) as (Hpast & He & Hsets & _).
  destruct (signs _ Hrun) as (Htruth & HD & _), (chooses _ _ He) as (_ & Hone & Hbest).
  destruct (plans _ _ He) as [Hplan Hpromise], (noises _ _ He) as [Hnoise _].
  destruct (never_eliminated _ Hpast) as [[Hstays _]%NoDup_cons_iff _].
  specialize (Hbest truth (conj Htruth Hstays)). pose proof (each_step _ _ He) as Hsteps.
  pose proof (optimism _ _ _ (all_listed _ Hrun) Hsets _ _ (entered e) Hplan Hrho) as Hoptimism.
  assert (Hshort : shortfall e (steps e) <= threshold e (steps e) + 1).
  { generalize (stops_in_time _ _ He). unfold shortfall, threshold, Gamma.
    assert (0 <= (D + 1) * noise e (pred (length (steps e)))
              <= (D + 1) * noise e (length (steps e))) by (clear - Hnoise HD; nra).
    destruct (steps e) as [|st earlier]; cbn [sum tl length pred] in *; [lra|].
    destruct (Hsteps st) as (_ & ? & ? & _); [now left|]. intros [->|]; cbn [sum]; lra. }
  unfold threshold, Gamma in Hshort.
  lapply (sum_below (steps e) 1 1 0 (fun st => promises e (played e) - paid st)
            (fun st => weight e (cell st)) (fun st => rho - paid st)); [|intros st ?%Hsteps; lra].
  lapply (sum_below (steps e) width 0 0 (fun st => weight e (cell st)) paid error);
    [|intros st ?%Hsteps; lra].
  unfold weighed, shortfall in *. lra.
Qed.

(** The bound of the manual, for T steps and any gain [rho] that a policy has on the bisimulation.
    [of_cells] stands for sqrt (cells T), and [of_noise] for sqrt (K T spread). *)
Theorem regret_bound run rho j kappa of_cells of_noise :
  let T := length (all_steps run) in let K := number (models + cells * (j + 1)) in
  premises run -> gains states M rho -> (T <= cells * 2 ^ j)%nat ->
  0 <= kappa /\ 2 * kappa + 1 <= kappa * kappa ->
  0 <= of_cells /\ number cells * number T <= of_cells * of_cells ->
  0 <= of_noise /\ K * number T * spread <= of_noise * of_noise ->
  regret rho run <= kappa * (width + 1) * of_cells + (D + 1) * (of_noise + K).
Proof.
  intros T K Hrun Hrho HT [Hkappa Hlarge] [Hcells Hcells2] [Hnoise Hnoise2].
  destruct (signs _ Hrun) as (_ & HD & Hwidth & Hspread).
  pose proof (episode_count _ _ Hrun HT) as Hcount. fold K in Hcount.
  set (last_noise e := noise e (length (steps e))).
  assert (Heach : (forall e, In e run -> sum (steps e) (fun st => rho - paid st)
                     <= (width + 1) * weighed e + (D + 1) * last_noise e + (D + 1) /\
                     last_noise e * last_noise e <= spread * number (length (steps e))) /\
                  sum run (fun e => number (length (steps e))) == number T).
  { unfold T. clear - Hrun Hrho. induction run as [|e past IH]; [easy|].
    destruct (premises_before _ _ Hrun) as ([Hall Hsum]%IH & He & _). split.
    - intros e' [<-|]; [|auto]. split; [now apply (episode_regret e past) | apply (noises _ _ He)].
    - cbn [sum all_steps flat_map]. now rewrite app_length, number_plus, Hsum. }
  destruct Heach as [Heach Htotal].
  assert (Hweights : sum run weighed <= kappa * of_cells).
  { apply below_root; [|now apply Qmult_le_0_compat].
    pose proof (weights_add_up _ _ (algorithm _ Hrun) Hkappa Hlarge) as Hall. fold T in Hall.
    assert (0 <= kappa * kappa * (of_cells * of_cells - number cells * number T))
      by (apply Qmult_le_0_compat; lra). lra. }
  assert (Hnoises : sum run last_noise <= of_noise).
  { apply below_root; [|easy].
    destruct (cauchy_schwarz run last_noise (fun _ => spread) (fun e => number (length (steps e))))
      as (_ & _ & Hall).
    { intros e He. repeat split; [easy | apply number_nonnegative | now apply Heach]. }
    rewrite Htotal, sum_constant in Hall.
    assert (0 <= (K - number (length run)) * (number T * spread))
      by (repeat apply Qmult_le_0_compat; apply number_nonnegative || lra). lra. }
  pose proof (sum_below run _ _ _ _ _ _ (fun e He => proj1 (Heach e He))) as Hall. cbn beta in Hall.
  assert (0 <= (width + 1) * (kappa * of_cells - sum run weighed) /\
          0 <= (D + 1) * (of_noise + K - sum run last_noise - number (length run))) as []
    by (split; apply Qmult_le_0_compat; lra).
  unfold regret. lra.
Qed.
End Run.

(** The premises can be met. Two states take turns, and one pays 1. A wrong model promises 1 at
    every step, and is eliminated after three. Then the bisimulation is played. *)
Section Instance.
Let both := [false; true].
Let bit (b : bool) : Q := if b then 1 else 0.
Let turns : table bool unit :=
  {| reward s _ := bit s; moves s _ s' := bit (xorb s s') |}.
Let exact_sets := {| estimate := turns; reward_radius _ _ := 0; move_radius _ _ := 0 |}.
Let best : plan bool unit :=
  {| values s := (1 # 2) * bit s; action _ := tt; promise := 1 # 2; precision := 0 |}.
Let visit s c := {| seen := s; cell := c; paid := bit s; error := 0 |}.
Let playing model these last := {|
  played := model; promises m := if Nat.eqb m 0 then 1 # 2 else 1; steps := these; entered := last;
  weight _ := 1 # 2; noise _ := 1 # 4; sets := exact_sets; its_plan := best |}.
Let run := [playing 0 [visit false 1; visit true 2] true;
            playing 1 [visit false 0; visit true 0; visit false 0] true].

Lemma exact_sets_contain : contains both exact_sets turns.
Proof. intros [] []; repeat split; try easy; now intros []. Qed.

Lemma exact_backup u : is_backup both exact_sets u (fun s => bit s + u (negb s)) (fun _ => tt).
Proof.
  split.
  - intros s a r p (_ & Hr%Qabs_Qle_condition & _ & Hp). unfold distance, mean in *.
    cbn [both sum exact_sets turns estimate reward moves reward_radius move_radius] in *.
    assert (p false == bit (xorb s false) /\ p true == bit (xorb s true)) as [-> ->]
      by (revert Hp; do 2 apply Qabs_case; intros; lra).
    destruct s; cbn [bit xorb negb] in *; lra.
  - intros s. do 2 eexists. split; [apply exact_sets_contain|]. unfold mean.
    destruct s; cbn [both sum turns reward moves bit xorb negb]; lra.
Qed.

Example instance_regret : premises both turns 2 0 3 1 1 1 run /\ gains both turns (1 # 2) /\
  eliminated 1 run = [1%nat] /\ regret (1 # 2) run == 1 # 2.
Proof.
  assert (Hplan : is_plan both exact_sets best).
  { split; [apply (half_step _ _ _ _ _ 0 _ (from_zero _ _) (exact_backup _)); now intros []|].
    eexists. split; [apply exact_backup | now intros []]. }
  split; [split | split; [exists (fun _ => tt), (values best); now intros [] | easy]].
  - intros []; cbn; auto.
  - intros target. exists (fun s => bit (xorb s target)). intros s.
    destruct s, target; (split; [easy|]); auto; right; now exists tt.
  - split; [lia | easy].
  - split; [split; [easy | split; [split | easy]] | split; [split | now left]]; try easy.
    all: try (right; reflexivity).
    all: try (intros [|[|[|c]]]; now vm_compute).
    all: try (intros; cbn [steps playing In] in *; intuition (subst; cbn; lia || easy)).
    all: unfold in_play;
      change (eliminated _ _) with (@nil nat) || change (eliminated _ _) with [1%nat].
    all: cbn [In played playing]; repeat split; try (lia || easy).
    all: intros [|[|model]] []; easy || lia.
  - intros e [<-|[<-|[]]]; (split; [apply exact_sets_contain | easy]).
Qed.
End Instance.
